/* cri.db: what kubelet must be shown again after a restart. */
#pragma once

#include "cri/pod.h"

/* Lists what is stored. */
int store_open(struct cri *cri, struct err *e);

int store_save_pod(const struct pod *pod, struct err *e);
int store_save_container(const struct container *container, struct err *e);

/* For what has happened, whether it can be stored or not: these log their failure. */
void store_note_pod(const struct pod *pod);
void store_note_container(const struct container *container);
void store_delete_pod(const struct pod *pod);
void store_delete_container(const struct container *container);
