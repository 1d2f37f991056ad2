#include <fcntl.h>
#include <sys/stat.h>
#include <zstd.h>

#include "daemon/checkpoint/format.h"
#include "lib/message.h"
#include "lib/zeros.h"

/* The zone stands still meanwhile, so speed counts for more than size. */
enum { LEVEL = -5, WORKERS = 2, JOB_BYTES = 1 << 20 };

/* Zeros are left out by these. */
enum { GRAIN = 4096 };

struct packer {
    ZSTD_CCtx *zstd;
    archive_sink *sink;
    void *context;
    ZSTD_outBuffer out;
    uint8_t packed[ARCHIVE_RUN_MAX], plain[ARCHIVE_RUN_MAX];
};

static int compress(struct packer *packer, const void *data, size_t size, ZSTD_EndDirective how,
                    struct err *e)
{
    ZSTD_inBuffer in = {data, size, 0};
    for (bool is_done = false; !is_done;) {
        size_t left = ZSTD_compressStream2(packer->zstd, &packer->out, &in, how);
        if (ZSTD_isError(left))
            return err_set(e, EIO, "compress: %s", ZSTD_getErrorName(left));
        is_done = how == ZSTD_e_end ? left == 0 : in.pos == in.size;
        if (packer->out.pos < packer->out.size && !(is_done && how == ZSTD_e_end))
            continue;
        if (packer->out.pos && packer->sink(packer->context, packer->packed, packer->out.pos, e) < 0)
            return -1;
        packer->out.pos = 0;
    }
    return 0;
}

static int put_run(struct packer *packer, uint64_t offset, const void *data, size_t size, struct err *e)
{
    struct archive_run run = {offset, size};
    return compress(packer, &run, sizeof run, ZSTD_e_continue, e) < 0
               ? -1
               : compress(packer, data, size, ZSTD_e_continue, e);
}

static int put_all_but_zeros(struct packer *packer, uint64_t offset, size_t size, struct err *e)
{
    for (size_t start = 0, at = 0; start < size; at += GRAIN) {
        if (at < size && !bytes_are_zeros(packer->plain + at, MIN(size - at, GRAIN)))
            continue;
        if (start < at &&
            put_run(packer, offset + start, packer->plain + start, MIN(at, size) - start, e) < 0)
            return -1;
        start = at + GRAIN;
    }
    return 0;
}

/* A log's name is its warden's to play with. */
static int put_file(struct packer *packer, const char *path, struct err *e)
{
    scoped_fd int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return err_sys(e, "open %s", path);
    if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size > ARCHIVE_FILE_MAX)
        return err_set(e, EINVAL, "%s is not a file of at most 1 TiB", path);
    for (off_t at = 0, hole = 0;
         (at = lseek(fd, at, SEEK_DATA)) >= 0 && (hole = lseek(fd, at, SEEK_HOLE)) >= 0;)
        for (ssize_t size = 0; at < hole; at += size) {
            if ((size = pread(fd, packer->plain, MIN((size_t)(hole - at), sizeof packer->plain), at)) <= 0)
                return err_code(e, size ? errno : EIO, "read %s", path);
            if (put_all_but_zeros(packer, (uint64_t)at, (size_t)size, e) < 0)
                return -1;
        }
    return errno == ENXIO ? put_run(packer, (uint64_t)status.st_size, "", 0, e) : err_sys(e, "read %s", path);
}

static int put_all(struct packer *packer, const Hedge__Checkpoint__Manifest *manifest, char *const *paths,
                   struct err *e)
{
    static const struct archive_head head = {ARCHIVE_MAGIC, ARCHIVE_FORMAT};
    ProtobufCBinaryData packed = message_pack(manifest);
    scoped_free uint8_t *bytes = packed.data;
    if (packed.len > ARCHIVE_MANIFEST_MAX)
        return err_set(e, EFBIG, "the zone's description is over the limit of 64 MiB");
    if (packer->sink(packer->context, &head, sizeof head, e) < 0 ||
        put_run(packer, 0, bytes, packed.len, e) < 0)
        return -1;
    for (size_t i = 0; i < manifest->n_files; i++) {
        bool is_compressed = manifest->files[i]->kind == FILE_KIND(MEMORY);
        ZSTD_CCtx_setParameter(packer->zstd, ZSTD_c_compressionLevel,
                               is_compressed ? ZSTD_minCLevel() : LEVEL);
        if (put_file(packer, paths[i], e) < 0)
            return -1;
    }
    return compress(packer, "", 0, ZSTD_e_end, e);
}

int archive_pack(const Hedge__Checkpoint__Manifest *manifest, char *const *paths, archive_sink *sink,
                 void *context, struct err *e)
{
    scoped_free struct packer *packer = xcalloc(1, sizeof *packer);
    if (!(packer->zstd = ZSTD_createCCtx()))
        return err_code(e, ENOMEM, "compress");
    packer->sink = sink, packer->context = context;
    packer->out = (ZSTD_outBuffer){packer->packed, sizeof packer->packed, 0};
    ZSTD_CCtx_setParameter(packer->zstd, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(packer->zstd, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setParameter(packer->zstd, ZSTD_c_nbWorkers, WORKERS);
    ZSTD_CCtx_setParameter(packer->zstd, ZSTD_c_jobSize, JOB_BYTES);
    int result = put_all(packer, manifest, paths, e);
    ZSTD_freeCCtx(packer->zstd);
    return result;
}
