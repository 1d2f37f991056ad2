#include "tools/zonectl/archive.h"

#include <endian.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <tar.h>
#include <time.h>

#include "lib/file.h"
#include "lib/text-append.h"
#include "lib/text.h"

enum { BLOCK = 512, READ_SIZE = 1 << 20 };
#define OCTAL_SIZE_END (8 * GIB)

struct header {
    char name[100], mode[8], uid[8], gid[8], size[12], time[12], sum[8], type, link[100];
    char magic[TMAGLEN], version[TVERSLEN], user[32], group[32], major[8], minor[8], directory[155],
        unused[12];
};
_Static_assert(sizeof(struct header) == BLOCK, "ustar");

static int write_at(int fd, uint64_t offset, const void *data, size_t size, struct err *e)
{
    return lseek(fd, (off_t)offset, SEEK_SET) < 0 || write_all(fd, data, size) < 0 ? err_sys(e, "write") : 0;
}

int archive_write(struct archive *archive, uint64_t offset, const void *data, size_t size, struct err *e)
{
    archive->size = MAX(archive->size, offset + size);
    return write_at(archive->fd, archive->start + offset, data, size, e);
}

static int write_header(const struct archive *archive, struct err *e)
{
    struct header header = {
        .mode = "0000600", .uid = "0", .gid = "0", .type = REGTYPE, .magic = TMAGIC, .version = TVERSION};
    memcpy(header.name, archive->name, strnlen(archive->name, sizeof header.name));
    memcpy(header.directory, archive->directory, strnlen(archive->directory, sizeof header.directory));
    snprintf(header.time, sizeof header.time, "%011jo", (uintmax_t)time(NULL));
    if (archive->size < OCTAL_SIZE_END) {
        snprintf(header.size, sizeof header.size, "%011jo", (uintmax_t)archive->size);
    } else {
        header.size[0] = (char)0x80; /* GNU's mark for a binary number */
        memcpy(header.size + sizeof header.size - sizeof(uint64_t), &(uint64_t){htobe64(archive->size)},
               sizeof(uint64_t));
    }
    memset(header.sum, ' ', sizeof header.sum);
    unsigned sum = 0;
    for (size_t i = 0; i < BLOCK; i++)
        sum += ((const uint8_t *)&header)[i];
    snprintf(header.sum, sizeof header.sum, "%06o", sum);
    return write_at(archive->fd, archive->start - BLOCK, &header, sizeof header, e);
}

static int note_sum(struct archive *archive, struct err *e)
{
    struct sha256_ctx hash;
    sha256_init(&hash);
    scoped_free uint8_t *buffer = xcalloc(1, READ_SIZE);
    for (uint64_t at = 0; at < archive->size;) {
        ssize_t size =
            pread(archive->fd, buffer, MIN(archive->size - at, READ_SIZE), (off_t)(archive->start + at));
        if (size <= 0)
            return err_code(e, size ? errno : EIO, "read back");
        sha256_update(&hash, (size_t)size, buffer);
        at += (uint64_t)size;
    }
    char digits[2 * SHA256_DIGEST_SIZE + 1];
    sha256_digest(&hash, SHA256_DIGEST_SIZE, buffer);
    text_hex(buffer, SHA256_DIGEST_SIZE, digits);
    text_append(&archive->sums, "%s  %s\n", digits, archive->name);
    return 0;
}

static int end_member(struct archive *archive, struct err *e)
{
    if (archive->name && (write_header(archive, e) < 0 || note_sum(archive, e) < 0))
        return -1;
    free(pointer_take(archive->name));
    archive->start += roundup(archive->size, BLOCK) + BLOCK;
    archive->size = 0;
    return 0;
}

int archive_begin(struct archive *archive, const char *name, struct err *e)
{
    if (end_member(archive, e) < 0)
        return -1;
    archive->name = xstrdup(name);
    return 0;
}

int archive_finish(struct archive *archive, struct err *e)
{
    bool failed = archive_begin(archive, "SHA256SUMS", e) < 0 ||
                  archive_append(archive, archive->sums, strlen(archive->sums), e) < 0 ||
                  end_member(archive, e) < 0;
    free(pointer_take(archive->sums));
    if (failed)
        return -1;
    /* Two empty blocks end it. */
    return ftruncate(archive->fd, (off_t)(archive->start + BLOCK)) < 0 || fsync(archive->fd) < 0
               ? err_sys(e, "write")
               : 0;
}
