/* An image's files as an index in memory, changed layer by layer according to the OCI rules.
 * Every name is resolved inside the index, so none can lead to the host. */
#pragma once

#include <sys/stat.h>

#include "lib/base.h"

enum { TREE_DEPTH_MAX = 512, TREE_LINK_HOPS_MAX = 40 };

#define NO_INDEX UINT32_MAX

struct attributes {
    uint32_t mode, uid, gid, mtime;
    uint32_t xattrs; /* an index into the disk's table, or NO_INDEX */
};

/* Where a regular file lies on the disk. */
struct content {
    uint64_t size, start, sparse;
    uint32_t fragment, fragment_offset; /* NO_INDEX unless it is smaller than a block */
    uint32_t block_sizes[];
};

struct inode {
    struct attributes attributes;
    uint32_t number, links; /* counted when the disk is written */
    uint64_t position;      /* in the inode table, once `written` */
    bool written;
    union {
        const struct content *content;
        const char *target;
        uint32_t device;
    };
};

struct dentry {
    const char *name;
    struct dentry *parent;
    struct inode *inode;
    void *children;        /* a search tree */
    uint32_t layer;        /* the last that named it, or something below it */
    uint32_t pruned_layer; /* the last that hid what earlier ones had put below it */
    uint32_t depth;
};

struct tree {
    struct dentry *root;
    uint32_t layer;
    uint64_t entries, max_entries, bytes;
    struct allocation *allocations;
};

void tree_init(struct tree *tree, uint64_t max_entries);
void tree_free(struct tree *tree);

/* Zeroed memory that lasts as long as the tree. */
never_null void *tree_allocate(struct tree *tree, size_t size);

void tree_begin_layer(struct tree *tree);

/* Returns the path without ".", ".." and spare slashes; "" is the root. Leaving the root is an error. */
char *path_clean(const char *path, struct err *e);

/* These take clean paths. */

/* Applies the path if it is a whiteout, or belongs to one, and then returns 1. */
int tree_whiteout(struct tree *tree, const char *path, struct err *e);

/* Stores a copy of `inode`. A directory over a directory keeps what is in it; all else is replaced. */
int tree_put(struct tree *tree, const char *path, const struct inode *inode, struct err *e);
int tree_link(struct tree *tree, const char *path, const char *target, struct err *e);

/* Follows symbolic links. NULL if there is no such file. */
const struct inode *tree_find(struct tree *tree, const char *path);

/* A directory's entries in byte order, ending with NULL. The caller frees the list. */
never_null struct dentry **tree_list(const struct dentry *directory);
