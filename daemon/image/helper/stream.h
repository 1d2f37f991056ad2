/* Bytes that may be compressed, and tar archives made of them. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "daemon/image/helper/blob.h"

enum { TAR_BLOCK_SIZE = 512 };

struct stream {
    struct tar_trail {
        const uint8_t *next;
        uint64_t position;
        uint8_t record[TAR_BLOCK_SIZE];
        long mode; /* as the last header before `position` states it, or -1 */
    } trail;
    struct archive *filter, *tar;
    uint64_t size; /* of what has come out so far */
    bool ended, padded;
    struct err failure;
    /* May be set after opening. It sees every block before the reader does, and can end the reading. */
    int (*observe)(void *context, const void *block, size_t size, struct err *e);
    void *context;
};

/* These tell gzip, zstd, xz, bzip2 and LZ4 from plain data by its first bytes. */
int stream_open_fd(struct stream *stream, int fd, struct err *e);
int stream_open_memory(struct stream *stream, const void *data, size_t size, struct err *e);
void stream_close(struct stream *stream);

/* Returns the size of the next block, or 0 at the end. */
ssize_t stream_read(struct stream *stream, const void **block, struct err *e);

/* How much has gone in. */
uint64_t stream_consumed(struct stream *stream);

/* Writes the rest to `fd`, and returns how much that was. More than `limit` is EFBIG. */
int64_t stream_copy(struct stream *stream, int fd, uint64_t limit, struct err *e);

/* Returns 1 with an entry, or 0 after reading the stream to its very end. */
int tar_next(struct stream *stream, struct archive_entry **entry, struct err *e);

/* Hands all of the entry's content to `take`; the block is NULL for a hole in a sparse file. */
typedef int tar_sink(void *context, const void *block, uint64_t size, struct err *e);
int tar_read(struct stream *stream, struct archive_entry *entry, tar_sink *take, void *context,
             struct err *e);
