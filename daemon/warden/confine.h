/* Shedding privileges, in two stages. */
#pragma once

#include <sys/types.h>

#include "lib/base.h"

/* Leaves the process in `dir` as its root, as `uid`, with no capability and no way to gain one. */
int confine_identity(int dir, uid_t uid, struct err *e);

/* From here on, a system call that the warden's steady state does not need kills the process. */
int confine_system_calls(struct err *e);

/* Before that, and before anything of the zone's is read: the same, with what it takes to attach to it. */
int confine_system_calls_loosely(struct err *e);
