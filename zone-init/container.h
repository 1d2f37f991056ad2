/* The zone's containers, each from its start request until its removal. */
#pragma once

#include "zone-init/process.h"
#include "zone-init/rootfs.h"

#define CONTAINERS_MAX 64

enum removal { REMOVAL_NONE, REMOVAL_WANTED, REMOVAL_RUNNING, REMOVAL_FAILED };

struct container {
    uint32_t id;
    StartContainer *request;
    struct process main;
    int pidfd;
    bool leftovers_killed;
    struct idm_stream *stream; /* while the main process has something to relay */
    struct cgroup cgroup;
    uint64_t oom_kills_reported;
    struct rootfs rootfs;
    int anchor;
    bool has_former_names; /* in its network files */
    enum removal removal;
    struct child remover;
    struct err removal_failure;
    TAILQ_ENTRY(container) next;
};

TAILQ_HEAD(container_list, container);
extern struct container_list containers; /* oldest first */

int containers_open(struct idm *link, struct err *e);
void containers_advance(void);

/* The result lasts until the next containers_advance. */
struct container *container_find(uint32_t id);

/* Does nothing if the container is known. How the start went shows in its main process. */
int container_start(const StartContainer *request, struct err *e);

/* Finished when the container is no longer found, or its removal has failed. */
void container_remove(uint32_t id);
