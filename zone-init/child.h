/* Children of PID 1, which do all that may block, and the one reaper. A child reports on a close-on-exec
 * socket, so an end of file with no failure before it means that it finished or became another program. */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "idm/idm.h"
#include "lib/base.h"
#include "zone-init/failure.h"

struct identity {
    uint32_t uid, gid, group_count, groups[IDM_GROUPS_MAX];
};

struct child {
    bool alive;   /* spawned and not yet reaped: `pid` is valid, and this structure must stay */
    bool settled; /* its report is complete */
    pid_t pid;
    int wait_status;
    int report;
    int terminal;             /* what it sent with child_send_terminal, for the owner to take, or -1 */
    struct identity identity; /* what it sent with child_send_identity */
    struct failure failure;
    LIST_ENTRY(child) next;
};

struct child_plan {
    int (*run)(const void *context, struct failure *failure);
    const void *context;
    /* It closes every descriptor but its standard ones, its report socket and `keep`. */
    const int *stdio; /* three to become 0, 1 and 2, or NULL for the console */
    int keep;         /* 0 for none */
    int cgroup;       /* a directory to be born in; 0 for none */
    uint64_t new_namespaces;
    int *pidfd; /* gets one, unless NULL */
};

/* Blocks SIGCHLD. */
int children_open(struct err *e);

/* Reaps, and reads reports. */
void children_advance(void);

int child_spawn(struct child *child, const struct child_plan *plan, struct err *e);

/* For a reaped child that was to run to its end. Fails with what it reported or how it died. */
int child_result(const struct child *child, struct err *e);

/* In the child. */
int child_send_terminal(int master, struct err *e);
int child_send_identity(const struct identity *identity, struct err *e);
