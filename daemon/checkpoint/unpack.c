#include <string.h>
#include <zstd.h>

#include "daemon/checkpoint/format.h"
#include "daemon/volume/disk-file.h"
#include "daemon/warden/log-segment.h"
#include "lib/file.h"
#include "lib/message.h"

/* Where a Zstandard frame says that it ends with a checksum. */
enum { DESCRIPTOR_OFFSET = 4, HAS_CHECKSUM = 1 << 2 };

struct unpacker {
    ZSTD_DCtx *zstd;
    archive_source *source;
    void *context;
    ZSTD_inBuffer in;
    bool has_ended; /* the frame */
    uint8_t plain[ARCHIVE_RUN_MAX];
};

char *archive_file_path(const char *directory, const Hedge__Checkpoint__File *file)
{
    switch (file->kind) {
    case FILE_KIND(MEMORY):
        return xasprintf("%s/memory", directory);
    case FILE_KIND(SCRATCH):
        return xasprintf("%s/scratch/%u", directory, file->number);
    case FILE_KIND(VOLUME):
        return xasprintf(DISK_OWN_DIRECTORY "/" DISK_FILE_NAME, directory, file->number);
    case FILE_KIND(LOG):
        return xasprintf("%s/logs/%s", directory, segment_name(file->number, file->segment).text);
    default:
        return NULL;
    }
}

static int damaged(const char *how, struct err *e)
{
    return err_set(e, EBADMSG, "the checkpoint is damaged: %s", how);
}

/* Returns 0 at the end of the input. */
static int refill(struct unpacker *unpacker, struct err *e)
{
    ProtobufCBinaryData piece;
    if (unpacker->in.pos < unpacker->in.size)
        return 1;
    if (unpacker->source(unpacker->context, &piece, e) < 0)
        return -1;
    unpacker->in = (ZSTD_inBuffer){piece.data, piece.len, 0};
    return piece.len > 0;
}

static int insist_on_more(struct unpacker *unpacker, struct err *e)
{
    return refill(unpacker, e) ?: err_set(e, EBADMSG, "the checkpoint is cut off");
}

static int decompress(struct unpacker *unpacker, ZSTD_outBuffer *out, ZSTD_inBuffer *in, struct err *e)
{
    size_t left = ZSTD_decompressStream(unpacker->zstd, out, in);
    unpacker->has_ended = left == 0;
    return ZSTD_isError(left) ? damaged(ZSTD_getErrorName(left), e) : 0;
}

/* Returns how much it got, which is less than `size` only at the frame's end. */
static ssize_t take_up_to(struct unpacker *unpacker, void *data, size_t size, struct err *e)
{
    ZSTD_outBuffer out = {data, size, 0};
    while (out.pos < size && !unpacker->has_ended) {
        /* It may have output left while it has no input. */
        if (decompress(unpacker, &out, &unpacker->in, e) < 0 ||
            (out.pos < size && !unpacker->has_ended && insist_on_more(unpacker, e) < 0))
            return -1;
    }
    return (ssize_t)out.pos;
}

static int take(struct unpacker *unpacker, void *data, size_t size, struct err *e)
{
    ssize_t count = take_up_to(unpacker, data, size, e);
    return count < 0 ? -1 : (size_t)count < size ? damaged("a part is missing", e) : 0;
}

static int take_head(struct unpacker *unpacker, struct err *e)
{
    uint8_t bytes[sizeof(struct archive_head) + DESCRIPTOR_OFFSET + 1];
    struct archive_head head;
    for (size_t i = 0; i < sizeof bytes; i++) {
        if (insist_on_more(unpacker, e) < 0)
            return -1;
        bytes[i] = ((const uint8_t *)unpacker->in.src)[unpacker->in.pos++];
        if (i < sizeof head.magic && bytes[i] != (uint8_t)ARCHIVE_MAGIC[i])
            return err_set(e, EINVAL, "this is not a checkpoint of Hedge's");
    }
    memcpy(&head, bytes, sizeof head);
    if (head.format != ARCHIVE_FORMAT)
        return err_set(e, ENOTSUP, "the checkpoint has format %u, and this release knows only %d",
                       head.format, ARCHIVE_FORMAT);
    if (!(bytes[sizeof bytes - 1] & HAS_CHECKSUM))
        return damaged("it has no checksum", e);
    return decompress(unpacker, &(ZSTD_outBuffer){unpacker->plain, 0, 0},
                      &(ZSTD_inBuffer){bytes + sizeof head, sizeof bytes - sizeof head, 0}, e);
}

static int take_manifest(struct unpacker *unpacker, Hedge__Checkpoint__Manifest **manifest, struct err *e)
{
    struct archive_run run;
    if (take(unpacker, &run, sizeof run, e) < 0)
        return -1;
    scoped_free uint8_t *bytes = run.size <= ARCHIVE_MANIFEST_MAX ? xcalloc(run.size + 1, 1) : NULL;
    if (bytes && take(unpacker, bytes, run.size, e) < 0)
        return -1;
    *manifest = bytes ? hedge__checkpoint__manifest__unpack(NULL, run.size, bytes) : NULL;
    return *manifest && (*manifest)->n_files <= ARCHIVE_FILES_MAX ? 0 : damaged("it has no manifest", e);
}

static int take_file(struct unpacker *unpacker, const char *path, struct err *e)
{
    scoped_free char *directory = xstrndup(path, (size_t)(strrchr(path, '/') - path));
    if (dir_make(directory, 0700, e) < 0)
        return -1;
    scoped_fd int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno == EEXIST ? damaged("it has a file twice", e) : err_sys(e, "create %s", path);
    for (uint64_t end = 0;;) {
        struct archive_run run;
        if (take(unpacker, &run, sizeof run, e) < 0)
            return -1;
        if (run.offset < end || run.size > ARCHIVE_RUN_MAX || run.offset > ARCHIVE_FILE_MAX - run.size)
            return damaged("a part is out of place", e);
        if (!run.size)
            return ftruncate(fd, (off_t)run.offset) < 0 ? err_sys(e, "write %s", path) : 0;
        if (take(unpacker, unpacker->plain, run.size, e) < 0)
            return -1;
        if (lseek(fd, (off_t)run.offset, SEEK_SET) < 0 || write_all(fd, unpacker->plain, run.size) < 0)
            return err_sys(e, "write %s", path);
        end = run.offset + run.size;
    }
}

static int take_all(struct unpacker *unpacker, const char *directory, Hedge__Checkpoint__Manifest **manifest,
                    struct err *e)
{
    if (take_head(unpacker, e) < 0 || take_manifest(unpacker, manifest, e) < 0)
        return -1;
    for (size_t i = 0; i < (*manifest)->n_files; i++) {
        scoped_free char *path = archive_file_path(directory, (*manifest)->files[i]);
        if ((path ? take_file(unpacker, path, e) : damaged("it has a file of an unknown kind", e)) < 0)
            return -1;
    }
    /* Only this reads the checksum. */
    ssize_t surplus = take_up_to(unpacker, unpacker->plain, 1, e) ?: refill(unpacker, e);
    return surplus > 0 ? damaged("something follows its end", e) : (int)surplus;
}

Hedge__Checkpoint__Manifest *archive_unpack(const char *directory, archive_source *source, void *context,
                                            struct err *e)
{
    scoped_free struct unpacker *unpacker = xcalloc(1, sizeof *unpacker);
    scoped_message Hedge__Checkpoint__Manifest *manifest = NULL;
    if (!(unpacker->zstd = ZSTD_createDCtx())) {
        err_record_errno(e, ENOMEM, "decompress");
        return NULL;
    }
    unpacker->source = source, unpacker->context = context;
    ZSTD_DCtx_setParameter(unpacker->zstd, ZSTD_d_windowLogMax, ARCHIVE_WINDOW_LOG_MAX);
    int result = take_all(unpacker, directory, &manifest, e);
    ZSTD_freeDCtx(unpacker->zstd);
    return result < 0 ? NULL : pointer_take(manifest);
}
