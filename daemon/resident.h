/* Programs that zoned starts for a zone. Each lives in a cgroup of its own, where it outlasts zoned and by
 * which it is found again. `group` names that cgroup, and may have one slash. */
#pragma once

#include <sys/types.h>
#include <systemd/sd-event.h>

#include "lib/base.h"

#define RESIDENT_GROUPS "/sys/fs/cgroup/hedge/"

enum { RESIDENT_FIRST_FD = 3 };

struct resident {
    const char *group, *path;
    char *const *argv;
    const int *fds; /* it gets them from RESIDENT_FIRST_FD on */
    int fd_count;
};

/* Blocks. Kills what is left in the group first. */
int resident_start(const struct resident *resident, pid_t *pid, struct err *e);

/* For each that was started. A crash is logged, under `role`. */
void resident_reap(sd_event *loop, pid_t pid, const char *role);

/* The first returns its id, and the second a pidfd. */
pid_t resident_pid(const char *group, struct err *e);
int resident_find(const char *group, struct err *e);

/* Blocks. Kills those in the group and below it, and removes the group. A missing one is no failure. */
int residents_end(const char *group, struct err *e);
