/* This process's mounts, as /proc/self/mountinfo lists them. Nothing here touches a mounted filesystem, so
 * a hung one stalls no caller. All paths are absolute and clean. */
#pragma once

#include <sys/types.h>

#include "lib/base.h"

struct mount_entry {
    uint64_t id;
    dev_t device;
    const char *root; /* the part of the filesystem that it shows */
    const char *point, *type;
    bool propagates; /* it is shared, or follows one that is */
};

struct mount_table {
    struct mount_entry *entries;
    size_t count;
    char *text;
};

int mount_table_read(struct mount_table *table, struct err *e);
/* Takes over `text`, also when it fails. */
int mount_table_parse(struct mount_table *table, char *text, struct err *e);
void mount_table_free(struct mount_table *table);
#define scoped_mount_table scoped(mount_table_free) struct mount_table

/* These return NULL if there is none. The second takes the path for one without links. */
const struct mount_entry *mount_table_by_id(const struct mount_table *table, uint64_t id);
const struct mount_entry *mount_table_holder(const struct mount_table *table, const char *path);

/* Where `path`, which the mount holds, lies in its filesystem. */
never_null char *mount_entry_inner_path(const struct mount_entry *mount, const char *path);

/* What follows `directory` in `path`: "" or "/NAME...". NULL if it lies elsewhere. */
const char *path_below(const char *path, const char *directory);
/* The reverse. */
never_null char *path_extend(const char *directory, const char *rest);
