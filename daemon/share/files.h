/* The files and directories that the zone has open. */
#pragma once

#include "daemon/share/request.h"

enum {
    HANDLES_MAX = 16384,
    DESCRIPTORS_MAX = 24576, /* of all kinds */
};

_Static_assert((int)HANDLES_MAX < FILE_NODES_MAX, "some file can always be evicted");

struct handle {
    int fd; /* also its number in the zone */
    int access;
    bool is_uncached; /* the zone passes on each read and write as it is made */
    bool is_copy;     /* of another's descriptor, so that it cannot have locks of its own */
    bool has_flock, is_lent_for_locks;
    uint64_t position; /* of a directory's descriptor */
    struct node *node;
    LIST_ENTRY(handle) in_node;
};

/* Whether the zone's kernel can map a file that it does not cache. */
void files_set_uncached_mappable(bool is_mappable);

bool handles_are_full(void);

/* Takes over `fd`. `flags` are those of the zone's open(). */
struct fuse_open_out handle_add(struct node *node, int fd, uint32_t flags);

struct handle *handle_find(uint64_t number);

/* A descriptor for the caller to close, also of an open file that has lost its name. */
int handle_copy_or_open(struct node *node, int flags);
