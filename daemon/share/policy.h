/* Whether a zone may have a path of the node: docs/volumes.md. It judges what the path leads to under every
 * name that the node has for it, since a bind mount can give any directory a harmless one. */
#pragma once

#include "lib/mount-table.h"
#include "proto/share.pb-c.h"

struct place {
    const char *path; /* without links */
    const struct mount_entry *mount;
    bool is_as_named; /* no link led to it */
};

enum verdict { VERDICT_REFUSED = -1, VERDICT_READ_ONLY, VERDICT_WRITABLE };

/* The policy's paths have no links either. `e` says why for all but VERDICT_WRITABLE. */
enum verdict policy_judge(const Hedge__Share__Policy *policy, const struct mount_table *table,
                          struct place place, struct err *e);
