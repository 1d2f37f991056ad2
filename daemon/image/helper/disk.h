/* Writes a SquashFS: file contents as they stream past, and the tree that names them at the end.
 * Nothing in it depends on the time or the host, so the same layers always give the same bytes. */
#pragma once

#include <sqfs/compressor.h>
#include <sqfs/io.h>
#include <sqfs/super.h>

#include "daemon/image/helper/tree.h"

enum { DISK_BLOCK_SIZE = 128 * 1024 };

struct disk {
    sqfs_file_t file; /* first, so that its callbacks find the rest */
    int fd;
    int io_error; /* the library drops errno */
    uint64_t size;
    sqfs_super_t super;
    sqfs_compressor_t *lz4, compressor; /* the latter declines a block that it cannot make smaller */
    sqfs_frag_table_t *fragments;
    sqfs_xattr_writer_t *xattrs;
    uint32_t xattr_sets;     /* different ones, so far */
    struct content *content; /* being written */
    size_t block_count;
    struct disk_buffer {
        size_t used;
        uint8_t data[DISK_BLOCK_SIZE];
    } block, fragment;
    uint8_t packed[DISK_BLOCK_SIZE];
};

struct disk *disk_create(const char *path, struct err *e);
void disk_free(struct disk **disk);

/* Turns a result from libsquashfs into ours. */
int disk_check(const struct disk *disk, int result, struct err *e);

/* Begin, append exactly `size` bytes (NULL for zeros), end. The content lives in the tree's memory. */
struct content *disk_begin_content(struct disk *disk, struct tree *tree, uint64_t size);
int disk_append(void *disk, const void *data, uint64_t size, struct err *e);
int disk_end_content(struct disk *disk, struct err *e);
size_t content_block_count(const struct content *content);

/* Ends the set that was begun in disk->xattrs. This and the next return what libsquashfs does. */
int disk_end_xattrs(struct disk *disk, uint32_t *index);
int disk_flush_xattrs(struct disk *disk);

int disk_flush_fragment(struct disk *disk, struct err *e);

/* Writes the tables, and pads the file to whole blocks of 4 KiB. */
int disk_finish(struct disk *disk, struct tree *tree, struct err *e);

/* Copies a file of a finished disk to `fd`. */
int disk_extract(struct disk *disk, const struct content *content, int fd, struct err *e);
