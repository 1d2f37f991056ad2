/* One run of containerd's own client, which writes or reads an archive. */
#pragma once

#include "cri/cri.h"

/* Where containerd keeps what its CRI knows. */
#define CONTAINERD_NAMESPACE "k8s.io"

struct ctr {
    int fd;  /* our end of the archive's pipe, which does not block */
    int log; /* what it has complained of */
    sd_event_source *child;
    void (*exited)(void *owner, const struct err *failure); /* NULL if it did its work */
    void *owner;
};

/* Exports the image with that id, or imports if `id` is NULL. `exited` and `owner` must be set. */
int ctr_start(struct ctr *ctr, const struct cri *cri, const char *id, struct err *e);

/* Kills it if it still runs, also after a failed start. `exited` is not called after this. */
void ctr_end(struct ctr *ctr);
