#include "tools/xen/memory/packing.h"

#include <lz4frame.h>
#include <sys/uio.h>

#include "tools/xen/memory/line.h"

enum { BLOCK_SIZE = 256 * 1024 };

static const LZ4F_preferences_t preferences = {.frameInfo = {LZ4F_max256KB, LZ4F_blockIndependent}};

static LZ4F_cctx *packer;
static LZ4F_dctx *unpacker;
static uint64_t room; /* for plain bytes */

/* With room for a block that was held back, and another. */
static struct {
    uint8_t bytes[3 * BLOCK_SIZE];
    size_t start, end;
} packed;

ssize_t plain_read(int fd, void *data, size_t size) __asm__("__real_read");
ssize_t plain_write(int fd, const void *data, size_t size) __asm__("__real_write");
ssize_t plain_writev(int fd, const struct iovec *parts, int count) __asm__("__real_writev");
ssize_t unpacking_read(int fd, void *data, size_t size) __asm__("__wrap_read");
ssize_t packing_write(int fd, const void *data, size_t size) __asm__("__wrap_write");
ssize_t packing_writev(int fd, const struct iovec *parts, int count) __asm__("__wrap_writev");

/* Takes what LZ4 has returned. Fails with errno set. */
static int put(size_t size)
{
    if (LZ4F_isError(size)) {
        errno = EIO;
        return -1;
    }
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(plain_write(MEMORY_STREAM_FD, packed.bytes + done, size - done));
        if (count < 0)
            return -1;
        done += (size_t)count;
    }
    return 0;
}

int packing_begin_writing(uint64_t limit, struct err *e)
{
    room = limit;
    if (LZ4F_isError(LZ4F_createCompressionContext(&packer, LZ4F_VERSION)))
        return err_code(e, ENOMEM, "copy its memory");
    return put(LZ4F_compressBegin(packer, packed.bytes, sizeof packed.bytes, &preferences)) < 0
               ? err_sys(e, "copy its memory")
               : 0;
}

int packing_end_writing(struct err *e)
{
    return put(LZ4F_compressEnd(packer, packed.bytes, sizeof packed.bytes, NULL)) < 0
               ? err_sys(e, "copy its memory")
               : 0;
}

ssize_t packing_write(int fd, const void *data, size_t size)
{
    if (!packer || fd != MEMORY_STREAM_FD)
        return plain_write(fd, data, size);
    size = MIN(size, BLOCK_SIZE);
    if (size > room) {
        errno = EFBIG;
        return -1;
    }
    room -= size;
    return put(LZ4F_compressUpdate(packer, packed.bytes, sizeof packed.bytes, data, size, NULL)) < 0
               ? -1
               : (ssize_t)size;
}

ssize_t packing_writev(int fd, const struct iovec *parts, int count)
{
    if (!packer || fd != MEMORY_STREAM_FD)
        return plain_writev(fd, parts, count);
    ssize_t total = 0;
    for (const struct iovec *part = parts; part < parts + count; part++)
        for (size_t done = 0; done < part->iov_len;) {
            ssize_t taken = packing_write(fd, (const uint8_t *)part->iov_base + done, part->iov_len - done);
            if (taken < 0)
                return -1;
            done += (size_t)taken, total += taken;
        }
    return total;
}

int packing_begin_reading(struct err *e)
{
    return LZ4F_isError(LZ4F_createDecompressionContext(&unpacker, LZ4F_VERSION))
               ? err_code(e, ENOMEM, "copy its memory")
               : 0;
}

ssize_t unpacking_read(int fd, void *data, size_t size)
{
    if (!unpacker || fd != MEMORY_STREAM_FD || !size)
        return plain_read(fd, data, size);
    for (;;) {
        size_t given = size, taken = packed.end - packed.start;
        if (LZ4F_isError(
                LZ4F_decompress(unpacker, data, &given, packed.bytes + packed.start, &taken, NULL))) {
            errno = EBADMSG;
            return -1;
        }
        packed.start += taken;
        if (given)
            return (ssize_t)given;
        if (packed.start < packed.end)
            continue;
        ssize_t count = plain_read(fd, packed.bytes, sizeof packed.bytes);
        if (count <= 0)
            return count;
        packed.start = 0, packed.end = (size_t)count;
    }
}
