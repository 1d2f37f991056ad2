/* Follows a running container: its output into its log, then its termination message, and only then its exit.
 */
#pragma once

#include "cri/pod.h"

/* Opens the log, and stores the container as STARTING. */
int follow_prepare(struct container *container, struct err *e);

/* zoned has started it. */
void follow_started(struct container *container, const Hedge__V1__Identity *identity, uint64_t time);

/* Takes up a running container, unless it is being followed. */
void follow_resume(struct container *container);

int follow_reopen_log(struct container *container, struct err *e);
