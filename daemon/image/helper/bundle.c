#include "daemon/image/helper/bundle.h"

#include "daemon/image/helper/helper.h"
#include "daemon/image/helper/stream.h"
#include "daemon/image/helper/tree.h"
#include "lib/text.h"
#include "lib/units.h"

enum { ARCHIVE_FILES_MAX = 20000 };

struct staging {
    struct stream stream;
    struct blob_writer writer;
    uint64_t max_size, holes;
    json_t *files; /* a link's value is "/" and the path that it leads to */
};

static int check_size(const struct staging *staging, struct err *e)
{
    if (staging->stream.size + staging->holes <= staging->max_size)
        return 0;
    return err_set(e, EFBIG, "the archive expands past the limit of %s (images.max_size)",
                   size_format(staging->max_size).text);
}

static int observe_block(void *context, const void *block, size_t size, struct err *e)
{
    (void)block, (void)size;
    struct staging *staging = context;
    report_progress("archive", "Reading", MAX(stream_consumed(&staging->stream), 1), 0);
    return check_size(staging, e);
}

static int take_content(void *context, const void *block, uint64_t size, struct err *e)
{
    static const uint8_t zeros[16384];
    struct staging *staging = context;
    if (block)
        return blob_append(&staging->writer, block, size, e);
    staging->holes += size;
    int result = check_size(staging, e);
    for (uint64_t done = 0; result == 0 && done < size; done += sizeof zeros)
        result = blob_append(&staging->writer, zeros, MIN(size - done, sizeof zeros), e);
    return result;
}

/* Blobs, and the configurations in Docker's older layout, are named after their digests. */
static bool digest_in_name(const char *path, struct digest *digest)
{
    const char *hex = text_after(path, "blobs/sha256/") ?: path;
    snprintf(digest->text, sizeof digest->text, "sha256:%s", hex);
    return digest_is_valid(digest->text) && text_equal(hex + DIGEST_HEX_LENGTH, hex == path ? ".json" : "");
}

static int stage_file(struct staging *staging, struct archive_entry *entry, const char *path, struct err *e)
{
    struct digest named, digest;
    if (blob_begin(&staging->writer, e) < 0 ||
        tar_read(&staging->stream, entry, take_content, staging, e) < 0 ||
        blob_finish(&staging->writer, digest_in_name(path, &named) ? named.text : NULL, &digest, e) < 0)
        return -1;
    json_object_set_new_nocheck(staging->files, path, json_string(digest.text));
    return 0;
}

static int note_link(struct staging *staging, const char *path, const char *base, const char *target,
                     struct err *e)
{
    scoped_free char *joined = xasprintf("%s/%s", base, target);
    scoped_free char *clean = path_clean(joined, e);
    if (!clean)
        return -1;
    scoped_free char *value = xasprintf("/%s", clean);
    json_object_set_new_nocheck(staging->files, path, json_string_nocheck(value));
    return 0;
}

static int stage_entry(struct staging *staging, struct archive_entry *entry, struct err *e)
{
    scoped_free char *path = path_clean(archive_entry_pathname(entry), e);
    if (!path)
        return -1;
    if (json_object_size(staging->files) == ARCHIVE_FILES_MAX)
        return err_set(e, EFBIG, "the archive has more than the limit of %d files", ARCHIVE_FILES_MAX);
    const char *hard = archive_entry_hardlink(entry), *symbolic = archive_entry_symlink(entry);
    if (hard)
        return note_link(staging, path, "", hard, e);
    if (symbolic) {
        scoped_free char *directory = xasprintf("%s/..", path);
        return note_link(staging, path, *symbolic == '/' ? "" : directory, symbolic, e);
    }
    return archive_entry_filetype(entry) == AE_IFREG ? stage_file(staging, entry, path, e) : 0;
}

static int stage_entries(struct staging *staging, int fd, struct err *e)
{
    if (stream_open_fd(&staging->stream, fd, e) < 0)
        return -1;
    staging->stream.observe = observe_block;
    staging->stream.context = staging;
    struct archive_entry *entry = NULL;
    int more = 0;
    while ((more = tar_next(&staging->stream, &entry, e)) > 0)
        if (stage_entry(staging, entry, e) < 0)
            return err_wrap(e, "%.200s", archive_entry_pathname(entry));
    return more == 0 && staging->stream.size == 0 ? err_set(e, EINVAL, "the archive is empty") : more;
}

json_t *bundle_stage(int fd, uint64_t max_size, struct err *e)
{
    json_auto_t *files = json_object();
    struct staging staging = {.writer = BLOB_WRITER_INIT, .max_size = max_size, .files = files};
    int result = stage_entries(&staging, fd, e);
    blob_writer_close(&staging.writer);
    stream_close(&staging.stream);
    return result < 0 ? NULL : pointer_take(files);
}

const char *bundle_file(const json_t *files, const char *path)
{
    struct err outside;
    scoped_free char *clean = path_clean(path, &outside);
    const char *value = clean ? json_map_text(files, clean) : "";
    for (int hops = 0; *value == '/' && hops < TREE_LINK_HOPS_MAX; hops++)
        value = json_map_text(files, value + 1);
    return digest_is_valid(value) ? value : NULL;
}
