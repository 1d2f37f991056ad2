/* The files that the zone has looked up, each by its last known name. Functions here, and all the server's
 * handlers, fail with a negative errno value, which is what the zone gets. */
#pragma once

#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "lib/base.h"

enum { FILE_NODES_MAX = 65536, OTHER_NODES_MAX = 131072, DEPTH_MAX = 1024 };

/* What the zone was last told of a file's data. */
struct version {
    uint64_t size;
    struct statx_timestamp modified;
    bool is_recent;   /* so recent that a later write might not have moved the time */
    bool must_differ; /* the next report has to make the zone drop what it has cached */
};

struct node {
    uint64_t id; /* a digest of the file's identity, so that it comes back the same after an eviction */
    uint64_t lookups;
    uint32_t generation, children;
    mode_t type;
    bool was_refused; /* the last attempt to open it found its name gone */
    struct node *parent;
    char *name;
    struct version told;
    struct statx_timestamp cached_as_of; /* its change time when last opened; 0 if that was recent */
    LIST_HEAD(, handle) handles;
    LIST_HEAD(, lock_owner) lock_owners;
    LIST_ENTRY(node) in_bucket;
    TAILQ_ENTRY(node) by_age;
};

/* Where a file is, for the `at` calls. The descriptor is lent until the request ends. */
struct place {
    int directory;
    const char *name;
};

static inline int or_errno(ssize_t result)
{
    return result < 0 ? -errno : (int)result;
}

/* `path` is the volume: a directory or a regular file. */
int nodes_open(const char *path, struct err *e);

struct node *node_find(uint64_t id);

/* Counts a lookup of what `status` describes. NULL if no more fit, or if it would lie within itself. */
struct node *node_learn(struct node *parent, const char *name, const struct statx *status);

/* Notes a file's new name, if the zone knows the file. */
void node_moved(struct node *parent, const char *name, const struct statx *status);

/* Makes the zone see that it is another file than it was. */
void node_renew(struct node *node);

/* Frees it once nothing needs it. */
void node_forget(struct node *node, uint64_t lookups);

/* Follows no link. An empty name means the descriptor itself. */
int place_status(struct place place, struct statx *status);

/* These give ESTALE if the name has gone or become another file's. The zone then looks it up again. */
int node_directory(struct node *node); /* a descriptor, lent as a place's is */
int node_locate(struct node *node, struct place *place, struct statx *status);
int node_open(struct node *node, int flags, struct statx *status); /* a descriptor for the caller to close */

/* Lets go of all that would keep a mount within the volume busy. */
void nodes_end_request(void);

/* Distinct for files of different filesystems. */
uint64_t inode_number(uint32_t major, uint32_t minor, uint64_t inode);
