#include "daemon/image/helper/stream.h"

#include <ctype.h>

#include "lib/file.h"
#include "lib/text.h"
#include "lib/units.h"

enum { READ_SIZE = 256 * 1024, TAR_MODE_AT = 100, TAR_MODE_SIZE = 8, TAR_TYPE_AT = 156, TAR_MAGIC_AT = 257 };

static const uint8_t padding[TAR_BLOCK_SIZE];

static int cut_off(struct err *e)
{
    return err_set(e, EBADMSG, "the archive is cut off");
}

static int library_failure(struct archive *archive, struct err *e)
{
    const char *text = archive_error_string(archive) ?: "damaged data";
    if (strcasestr(text, "truncated"))
        return cut_off(e);
    if (strstr(text, "Unrecognized archive format"))
        return err_set(e, EBADMSG, "not a tar archive");
    return err_set(e, EBADMSG, "the archive is damaged or cut off: %s", text);
}

static void filter_new(struct stream *stream)
{
    *stream = (struct stream){.filter = archive_read_new()};
    if (!stream->filter)
        abort();
    archive_read_support_filter_gzip(stream->filter);
    archive_read_support_filter_zstd(stream->filter);
    archive_read_support_filter_xz(stream->filter);
    archive_read_support_filter_bzip2(stream->filter);
    archive_read_support_filter_lz4(stream->filter);
    archive_read_support_format_raw(stream->filter);
    archive_read_support_format_empty(stream->filter);
}

static int filter_start(struct stream *stream, int opened, struct err *e)
{
    struct archive_entry *entry = NULL;
    int result = opened == ARCHIVE_OK ? archive_read_next_header(stream->filter, &entry) : opened;
    stream->ended = result == ARCHIVE_EOF;
    return result < 0 ? library_failure(stream->filter, e) : 0;
}

int stream_open_fd(struct stream *stream, int fd, struct err *e)
{
    filter_new(stream);
    return filter_start(stream, archive_read_open_fd(stream->filter, fd, READ_SIZE), e);
}

int stream_open_memory(struct stream *stream, const void *data, size_t size, struct err *e)
{
    filter_new(stream);
    return filter_start(stream, archive_read_open_memory(stream->filter, data, size), e);
}

void stream_close(struct stream *stream)
{
    archive_read_free(pointer_take(stream->tar));
    archive_read_free(pointer_take(stream->filter));
}

ssize_t stream_read(struct stream *stream, const void **block, struct err *e)
{
    size_t size = 0;
    la_int64_t offset = 0;
    int result = stream->ended ? ARCHIVE_EOF : archive_read_data_block(stream->filter, block, &size, &offset);
    if (result < 0)
        return library_failure(stream->filter, e);
    if (result == ARCHIVE_EOF) {
        stream->ended = true;
        return 0;
    }
    stream->size += size;
    return stream->observe && stream->observe(stream->context, *block, size, e) < 0 ? -1 : (ssize_t)size;
}

uint64_t stream_consumed(struct stream *stream)
{
    return archive_filter_bytes(stream->filter, -1);
}

int64_t stream_copy(struct stream *stream, int fd, uint64_t limit, struct err *e)
{
    for (;;) {
        const void *block = NULL;
        ssize_t size = stream_read(stream, &block, e);
        if (size <= 0)
            return size < 0 ? -1 : (int64_t)stream->size;
        if (stream->size > limit)
            return err_set(e, EFBIG, "it expands past the limit of %s", size_format(limit).text);
        if (write_all(fd, block, size) < 0)
            return err_sys(e, "write to the image store");
    }
}

/* -1 for a header whose type is a letter, as an extension's is, or whose mode is not octal. */
static long header_mode(const uint8_t *header)
{
    char field[TAR_MODE_SIZE + 1] = "", *end = NULL;
    memcpy(field, header + TAR_MODE_AT, TAR_MODE_SIZE);
    long mode = strtol(field, &end, 8);
    return isalpha(header[TAR_TYPE_AT]) || end == field ? -1 : mode;
}

/* Follows the tar reader through the block that it was last fed, up to `end`. */
static void trail_advance(struct tar_trail *trail, uint64_t end)
{
    while (trail->position < end) {
        size_t at = trail->position % TAR_BLOCK_SIZE, count = MIN(TAR_BLOCK_SIZE - at, end - trail->position);
        memcpy(trail->record + at, trail->next, count);
        trail->next += count;
        trail->position += count;
        if (at + count == TAR_BLOCK_SIZE &&
            memcmp(trail->record + TAR_MAGIC_AT, "ustar", strlen("ustar")) == 0)
            trail->mode = header_mode(trail->record);
    }
}

/* libarchive lets a text ACL change the mode, even to a wider one. Other runtimes go by the header. */
static void restore_mode(struct stream *stream, struct archive_entry *entry)
{
    trail_advance(&stream->trail, MIN((uint64_t)archive_filter_bytes(stream->tar, 0), stream->size));
    if (archive_format(stream->tar) == ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE && stream->trail.mode >= 0)
        archive_entry_set_perm(entry, stream->trail.mode & ALLPERMS);
}

/* In the C locale a name outside ASCII draws a warning and keeps its bytes, as it should. */
static bool warning_is_harmless(struct archive *tar)
{
    const char *text = archive_error_string(tar) ?: "";
    return strstr(text, "can't be converted") || strstr(text, "SCHILY.acl.");
}

static la_ssize_t feed_tar(struct archive *tar, void *context, const void **block)
{
    (void)tar;
    struct stream *stream = context;
    if (stream->failure.code)
        return -1;
    trail_advance(&stream->trail, stream->size);
    ssize_t size = stream_read(stream, block, &stream->failure);
    stream->trail.next = size > 0 ? *block : NULL;
    if (size != 0 || stream->padded)
        return size;
    /* Some tools end a layer right after its last file's content, and other runtimes accept that. */
    stream->padded = true;
    *block = padding;
    return (la_ssize_t)(-stream->size % TAR_BLOCK_SIZE);
}

static int tar_failure(struct stream *stream, struct err *e)
{
    if (stream->failure.code) {
        *e = stream->failure;
        return -1;
    }
    return stream->padded && stream->size > TAR_BLOCK_SIZE ? cut_off(e) : library_failure(stream->tar, e);
}

static int tar_open(struct stream *stream, struct err *e)
{
    if (!(stream->tar = archive_read_new()))
        abort();
    archive_read_support_format_tar(stream->tar);
    archive_read_support_format_empty(stream->tar);
    return archive_read_open(stream->tar, stream, NULL, feed_tar, NULL) < 0 ? tar_failure(stream, e) : 0;
}

int tar_next(struct stream *stream, struct archive_entry **entry, struct err *e)
{
    if (!stream->tar && tar_open(stream, e) < 0)
        return -1;
    int result = archive_read_next_header(stream->tar, entry);
    if (result == ARCHIVE_WARN && warning_is_harmless(stream->tar))
        result = ARCHIVE_OK;
    if (result < 0 || stream->failure.code)
        return tar_failure(stream, e);
    if (result == ARCHIVE_OK) {
        restore_mode(stream, *entry);
        return archive_entry_pathname(*entry) ? 1 : err_set(e, EBADMSG, "an entry has no name");
    }
    const void *block = NULL;
    ssize_t size = 0;
    do
        size = stream_read(stream, &block, e);
    while (size > 0);
    return (int)size;
}

int tar_read(struct stream *stream, struct archive_entry *entry, tar_sink *take, void *context, struct err *e)
{
    int64_t total = archive_entry_size(entry), position = 0;
    for (;;) {
        const void *block = NULL;
        size_t size = 0;
        la_int64_t offset = 0;
        int result = archive_read_data_block(stream->tar, &block, &size, &offset);
        if (result == ARCHIVE_EOF)
            return position < total ? take(context, NULL, total - position, e) : 0;
        if (result < 0)
            return tar_failure(stream, e);
        if (size == 0)
            continue;
        if (stream->padded && (uint64_t)archive_filter_bytes(stream->tar, 0) + size > stream->size)
            return cut_off(e);
        if (offset < position || offset > total || size > (uint64_t)(total - offset))
            return err_set(e, EBADMSG, "its map of holes is damaged");
        if ((offset > position && take(context, NULL, offset - position, e) < 0) ||
            take(context, block, size, e) < 0)
            return -1;
        position = offset + (int64_t)size;
    }
}
