/* Keeps the pods in step with zoned's zones: by its events, and by a comparison whenever some may have been
 * missed. Afterwards kubelet has no zone that it cannot see and remove. */
#pragma once

#include "cri/pod.h"

void tracker_start(struct cri *cri);

/* Compares again soon, and takes up the containers that are not being followed. */
void tracker_retry(struct cri *cri);

/* Removes a zone that no pod stands for, trying again until it has gone. */
void tracker_discard_zone(struct cri *cri, const char *id);
