/* Export calls. A thread reads each piece of the archive, once the client has taken the one before. */
#include <stdio.h>
#include <sys/stat.h>
#include <tar.h>

#include "daemon/image/internal.h"
#include "lib/file.h"
#include "lib/message.h"
#include "lib/text-append.h"
#include "lib/text.h"

enum { EXPORTS_MAX = 16, BLOCK = 512, BLOB_PIECE = 512 * 1024 };

struct tar_header {
    char name[100], mode[8], uid[8], gid[8], size[12], time[12], checksum[8], type, link[100];
    char magic[TMAGLEN], version[TVERSLEN], rest[247];
};
_Static_assert(sizeof(struct tar_header) == BLOCK, "a header is one block");

struct packing {
    struct images *images;
    struct rpc_call *call;
    Hedge__V1__Naming *naming;
    char id[DIGEST_SIZE];
    char (*blobs)[DIGEST_SIZE]; /* the manifest is the last */
    size_t blob_count, next_blob;
    bool reading, cancelled, complete;

    int blob_fd;
    uint64_t blob_size, blob_offset;
    char *piece;
    size_t piece_size;
};

static void put_header(FILE *out, const char *name, uint64_t size)
{
    struct tar_header header = {.mode = "0000444", .type = REGTYPE, .magic = TMAGIC, .version = TVERSION};
    snprintf(header.name, sizeof header.name, "%s", name);
    if (size < 8 * GIB) {
        snprintf(header.size, sizeof header.size, "%011jo", (uintmax_t)size);
    } else { /* too large for octal */
        uint64_t binary = htobe64(size);
        header.size[0] = (char)0x80;
        memcpy(header.size + sizeof header.size - sizeof binary, &binary, sizeof binary);
    }
    memset(header.checksum, ' ', sizeof header.checksum);
    unsigned sum = 0;
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const uint8_t *)&header)[i];
    snprintf(header.checksum, sizeof header.checksum, "%06o", sum);
    fwrite(&header, sizeof header, 1, out);
}

static void put_zeros(FILE *out, size_t count)
{
    while (count--)
        fputc(0, out);
}

static void put_file(FILE *out, const char *name, const char *text)
{
    put_header(out, name, strlen(text));
    fputs(text, out);
    put_zeros(out, -strlen(text) % BLOCK);
}

/* The index comes last, so that an archive that was cut off names no image. Names have been checked, and
 * need no quoting. containerd reads a manifest of Docker's under OCI's type too. */
static void put_ending(FILE *out, const struct packing *packing)
{
    scoped_free char *entries = NULL;
    for (size_t i = 0; i == 0 || naming_at(packing->naming, i); i++)
        text_append(&entries,
                    "%s{\"mediaType\":\"application/vnd.oci.image.manifest.v1+json\",\"digest\":\"%s\","
                    "\"size\":%ju,\"annotations\":{\"io.containerd.image.name\":\"%s\"}}",
                    i ? "," : "", packing->blobs[packing->blob_count - 1], (uintmax_t)packing->blob_size,
                    naming_at(packing->naming, i) ?: packing->id);
    scoped_free char *index = xasprintf("{\"schemaVersion\":2,\"manifests\":[%s]}", entries);
    put_file(out, "oci-layout", "{\"imageLayoutVersion\":\"1.0.0\"}");
    put_file(out, "index.json", index);
    put_zeros(out, (size_t)2 * BLOCK);
}

static int open_next_blob(FILE *out, struct packing *packing, struct err *e)
{
    const char *digest = packing->blobs[packing->next_blob++];
    struct stat status;
    packing->blob_fd = openat(packing->images->store.blobs_fd, digest_hex(digest), O_RDONLY | O_CLOEXEC);
    if (packing->blob_fd < 0 || fstat(packing->blob_fd, &status) < 0)
        return err_sys(e, "read blob %s", digest);
    packing->blob_size = status.st_size;
    packing->blob_offset = 0;
    scoped_free char *name = xasprintf("blobs/sha256/%s", digest_hex(digest));
    put_header(out, name, packing->blob_size);
    return 0;
}

static int put_blob_piece(FILE *out, struct packing *packing, struct err *e)
{
    if (packing->blob_fd < 0 && open_next_blob(out, packing, e) < 0)
        return -1;
    size_t size = MIN(packing->blob_size - packing->blob_offset, BLOB_PIECE);
    scoped_free char *data = xreallocarray(NULL, 1, size + 1);
    ssize_t count = read_full(packing->blob_fd, data, size);
    if (count != (ssize_t)size)
        return err_code(e, count < 0 ? errno : EIO, "read blob %s", packing->blobs[packing->next_blob - 1]);
    fwrite(data, 1, size, out);
    if ((packing->blob_offset += size) == packing->blob_size) {
        put_zeros(out, -packing->blob_size % BLOCK);
        fd_close(&packing->blob_fd);
    }
    return 0;
}

static int make_piece(void *job, struct err *e)
{
    struct packing *packing = job;
    FILE *out = open_memstream(&packing->piece, &packing->piece_size);
    if (!out)
        return err_sys(e, "make a piece of the archive");
    int result = 0;
    packing->complete = packing->blob_fd < 0 && packing->next_blob == packing->blob_count;
    if (packing->complete)
        put_ending(out, packing);
    else
        result = put_blob_piece(out, packing, e);
    return fclose(out) == 0 ? result : err_sys(e, "make a piece of the archive");
}

static void export_end(struct packing *packing, const struct err *failure)
{
    rpc_finish(packing->call, failure);
    packing->images->export_count--;
    fd_close(&packing->blob_fd);
    message_free(packing->naming);
    free(packing->blobs);
    free(packing);
}

static void on_cancelled(void *owner)
{
    struct packing *packing = owner;
    packing->cancelled = true;
    if (!packing->reading)
        export_end(packing, &(struct err){ECANCELED, "cancelled"});
}

static void send_piece(void *job, const struct err *failure)
{
    struct packing *packing = job;
    scoped_free char *data = pointer_take(packing->piece);
    Hedge__V1__ArchivePiece piece = HEDGE__V1__ARCHIVE_PIECE__INIT;
    piece.data = (ProtobufCBinaryData){packing->piece_size, (uint8_t *)data};
    packing->reading = false;
    if (!failure)
        rpc_send(packing->call, &piece);
    if (failure || packing->complete)
        export_end(packing, failure);
    else if (packing->cancelled)
        on_cancelled(packing);
}

static void read_on(void *owner)
{
    struct packing *packing = owner;
    packing->reading = true;
    mailbox_run(packing->images->mailbox, make_piece, send_piece, packing);
}

static int take_blob(sqlite3_stmt *row, void *context, struct err *e)
{
    (void)e;
    struct packing *packing = context;
    packing->blobs = xreallocarray(packing->blobs, packing->blob_count + 1, sizeof *packing->blobs);
    snprintf(packing->blobs[packing->blob_count++], DIGEST_SIZE, "%s", sqlite3_column_text(row, 0));
    return 0;
}

static int export_prepare(struct packing *packing, const char *reference, struct err *e)
{
    if (packing->images->export_count > EXPORTS_MAX)
        return err_set(e, EBUSY, "%d exports are under way, which is the limit", EXPORTS_MAX);
    struct match match;
    if (naming_check(packing->naming, e) < 0 || catalog_match(packing->images, reference, &match, e) < 0 ||
        db_query(
            packing->images->store.reader, take_blob, packing, e,
            "SELECT digest FROM blobs JOIN images USING (id) WHERE id = ? ORDER BY digest = manifest_digest",
            db_text(match.id)) < 0)
        return -1;
    memcpy(packing->id, match.id, sizeof packing->id);
    return packing->blob_count ? 0 : err_set(e, ENOENT, "no such image: %s", match.id);
}

void export_image(struct rpc_call *call, const void *message, void *images)
{
    static const struct rpc_observer observer = {.drained = read_on, .cancelled = on_cancelled};
    static const Hedge__V1__Naming nameless = HEDGE__V1__NAMING__INIT;
    const Hedge__V1__ExportRequest *request = message;
    struct packing *packing = xcalloc(1, sizeof *packing);
    *packing = (struct packing){
        .images = images, .call = call, .naming = message_copy(request->naming ?: &nameless), .blob_fd = -1};
    packing->images->export_count++;
    struct err e;
    if (export_prepare(packing, request->reference, &e) < 0) {
        export_end(packing, &e);
        return;
    }
    rpc_observe(call, &observer, packing);
    read_on(packing);
}
