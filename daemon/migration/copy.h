/* Keeps a copy of a changing file on another node up to date, by sending only the blocks that differ. These
 * block. */
#pragma once

#include "lib/base.h"
#include "proto/migration.pb-c.h"

#define COPY_BLOCK (64 * KIB)
#define COPY_FILE_MAX (1024 * GIB)

typedef int piece_sink(void *context, const Hedge__Migration__Piece *piece, struct err *e);

/* What the other node has. It starts zeroed, but for `file`. */
struct copy {
    Hedge__Checkpoint__File file;
    bool exists;
    uint64_t size;
    uint64_t *hashes; /* one for each block, and 0 for zeros */
};
void copy_free(struct copy *copy);

/* Brings a range up to date, which starts at a block, and ends at one or with the file. `fd` may be for
 * direct I/O. */
int copy_update(struct copy *copy, int fd, uint64_t start, uint64_t end, piece_sink *sink, void *context,
                struct err *e);

/* The other node's end. `owner` gets the logs, unless it is 0. */
struct copy_writer {
    const char *directory;
    uid_t owner;
    char *path; /* of the file that is open */
    int fd;
    uint64_t size;
};
int copy_write(struct copy_writer *writer, const Hedge__Migration__Piece *piece, struct err *e);
void copy_writer_close(struct copy_writer *writer);
