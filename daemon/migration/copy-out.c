#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "daemon/migration/copy.h"
#include "lib/zeros.h"

enum { BLOCKS_AT_ONCE = 16, DIRECT_ALIGNMENT = 4096 };

struct pass {
    struct copy *copy;
    piece_sink *sink;
    void *context;
};

void copy_free(struct copy *copy)
{
    free(pointer_take(copy->hashes));
}

static int send_piece(const struct pass *pass, uint64_t offset, ProtobufCBinaryData data, uint64_t zeros,
                      struct err *e)
{
    Hedge__Migration__Piece piece = HEDGE__MIGRATION__PIECE__INIT;
    piece.file = &pass->copy->file, piece.file_size = pass->copy->size;
    piece.offset = offset, piece.data = data, piece.zeros = zeros;
    return pass->sink(pass->context, &piece, e);
}

static int follow_size(const struct pass *pass, uint64_t size, struct err *e)
{
    struct copy *copy = pass->copy;
    if (copy->exists && size == copy->size)
        return 0;
    /* Not by realloc, so that the part for a hole takes no memory. */
    uint64_t *hashes = xcalloc(howmany(size, COPY_BLOCK) + 1, sizeof *hashes);
    if (copy->hashes)
        memcpy(hashes, copy->hashes, howmany(MIN(size, copy->size), COPY_BLOCK) * sizeof *hashes);
    free(copy->hashes);
    *copy = (struct copy){copy->file, true, size, hashes};
    return send_piece(pass, 0, (ProtobufCBinaryData){0}, 0, e);
}

/* A zone that finds two blocks with one hash harms only its own disk. `data` is NULL for a hole. */
static int update_block(const struct pass *pass, uint64_t offset, uint8_t *data, size_t size, struct err *e)
{
    bool is_zeros = !data || bytes_are_zeros(data, size);
    uint64_t hash = is_zeros ? 0 : XXH64(data, size, 0) | 1,
             *known = &pass->copy->hashes[offset / COPY_BLOCK];
    if (hash == *known)
        return 0;
    *known = hash;
    return send_piece(pass, offset, (ProtobufCBinaryData){is_zeros ? 0 : size, data}, is_zeros ? size : 0, e);
}

static int update_blocks(const struct pass *pass, uint64_t start, uint64_t end, uint8_t *data, struct err *e)
{
    for (uint64_t at = start; at < end; at += COPY_BLOCK)
        if (update_block(pass, at, data ? data + (at - start) : NULL, MIN(end - at, COPY_BLOCK), e) < 0)
            return -1;
    return 0;
}

/* The start of the next block that has data, or of one that may have none; at most `end`. */
static uint64_t seek(int fd, uint64_t from, int whence, uint64_t end)
{
    off_t found = lseek(fd, (off_t)from, whence);
    if (found < 0)
        return errno == ENXIO || whence == SEEK_HOLE ? end : from;
    return MIN(whence == SEEK_DATA ? (uint64_t)found / COPY_BLOCK * COPY_BLOCK
                                   : roundup((uint64_t)found + 1, COPY_BLOCK),
               end);
}

int copy_update(struct copy *copy, int fd, uint64_t start, uint64_t end, piece_sink *sink, void *context,
                struct err *e)
{
    struct pass pass = {copy, sink, context};
    struct stat status;
    bool is_first = !copy->exists;
    if (fstat(fd, &status) < 0)
        return err_sys(e, "examine it");
    if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size > COPY_FILE_MAX)
        return err_set(e, EINVAL, "it is not a file of at most 1 TiB");
    scoped_free uint8_t *buffer = aligned_alloc(DIRECT_ALIGNMENT, BLOCKS_AT_ONCE * COPY_BLOCK);
    if (!buffer || follow_size(&pass, (uint64_t)status.st_size, e) < 0)
        return buffer ? -1 : err_code(e, ENOMEM, "read it");
    end = MIN(end, copy->size);
    for (uint64_t at = start; at < end;) {
        uint64_t data = seek(fd, at, SEEK_DATA, end);
        if (!is_first && update_blocks(&pass, at, data, NULL, e) < 0)
            return -1;
        at = data < end ? seek(fd, data, SEEK_HOLE, MIN(end, data + BLOCKS_AT_ONCE * COPY_BLOCK)) : end;
        ssize_t count = data < at ? pread(fd, buffer, roundup(at - data, DIRECT_ALIGNMENT), (off_t)data) : 0;
        if (count < 0)
            return err_sys(e, "read it");
        /* It has shrunk, which the next pass will find. */
        if ((uint64_t)count < at - data)
            memset(buffer + count, 0, at - data - (uint64_t)count);
        if (update_blocks(&pass, data, at, buffer, e) < 0)
            return -1;
    }
    return 0;
}
