/* One owner's record locks as the node's kernel keeps them, so that the memory they take there has a limit.
 */
#pragma once

#include <linux/fuse.h>

#include "lib/base.h"

/* In order, and merged where they can be. */
struct ranges {
    struct fuse_file_lock *locks;
    size_t count;
};

/* What `before` becomes by a lock or an unlock. The caller frees `locks`. */
struct ranges ranges_after(struct ranges before, struct fuse_file_lock change);
