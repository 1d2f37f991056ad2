/* Carries an archive between zoned and ctr. One piece is on its way at a time, so the slower side sets the
 * pace. */
#include "cri/image/ctr.h"
#include "cri/image/internal.h"
#include "daemon/image/reference.h"
#include "lib/text.h"
#include "lib/timer.h"

enum { PIECE_MAX = 512 * 1024, SILENCE_MINUTES = 30 };

struct transfer {
    struct cri *cri;
    transferred *done;
    void *owner;
    struct ctr ctr;
    sd_event_source *pipe_source;
    struct rpc_request *request;
    struct timer *timer;
    struct err failure;
    bool pipe_ended;
    uint8_t *data; /* for ctr; it has yet to take what lies from `written` to `size` */
    size_t written, size;
};

static void close_pipe(struct transfer *transfer)
{
    transfer->pipe_source = sd_event_source_disable_unref(transfer->pipe_source);
    fd_close(&transfer->ctr.fd);
}

static void transfer_end(void *owner, const struct err *failure)
{
    scoped_free struct transfer *transfer = owner;
    timer_cancel(&transfer->timer);
    rpc_cancel(&transfer->request);
    close_pipe(transfer);
    ctr_end(&transfer->ctr);
    free(transfer->data);
    transfer->done(transfer->owner, failure);
}

static void give_up(void *owner)
{
    struct transfer *transfer = owner;
    if (!transfer->failure.code)
        err_record(&transfer->failure, ETIMEDOUT, "no progress for %d minutes", SILENCE_MINUTES);
    transfer_end(transfer, &transfer->failure);
}

static void note_progress(struct transfer *transfer)
{
    timer_set(&transfer->timer, transfer->cri->loop, (uint64_t)SILENCE_MINUTES * 60 * 1000, give_up,
              transfer);
}

static void watch_pipe(struct transfer *transfer, bool on)
{
    if (transfer->pipe_source)
        sd_event_source_set_enabled(transfer->pipe_source, on ? SD_EVENT_ON : SD_EVENT_OFF);
}

/* From zoned to containerd. It is over when ctr exits. */

static int on_pipe_writable(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    (void)source, (void)events;
    struct transfer *transfer = userdata;
    ssize_t count = write(fd, transfer->data + transfer->written, transfer->size - transfer->written);
    if (count < 0 && errno != EAGAIN) {
        close_pipe(transfer); /* ctr is ending, and will say why */
        return 0;
    }
    if ((transfer->written += MAX(count, 0)) < transfer->size)
        return 0;
    transfer->written = transfer->size = 0;
    watch_pipe(transfer, false);
    if (transfer->request)
        rpc_request_pause(transfer->request, false);
    else
        close_pipe(transfer);
    return 0;
}

static void on_piece(void *owner, const void *message)
{
    struct transfer *transfer = owner;
    const ProtobufCBinaryData *piece = &((const Hedge__V1__ArchivePiece *)message)->data;
    if (piece->len == 0)
        return;
    transfer->data = xreallocarray(transfer->data, 1, transfer->size + piece->len);
    memcpy(transfer->data + transfer->size, piece->data, piece->len);
    transfer->size += piece->len;
    rpc_request_pause(transfer->request, true);
    watch_pipe(transfer, true);
    note_progress(transfer);
}

static void on_exported(void *owner, const struct err *failure)
{
    struct transfer *transfer = owner;
    if (failure)
        transfer_end(transfer, failure);
    else if (transfer->size == 0)
        close_pipe(transfer);
}

static void ask_for_export(struct transfer *transfer, char *id, Hedge__V1__Naming *naming)
{
    static const struct rpc_listener listener = {.received = on_piece, .ended = on_exported};
    Hedge__V1__ExportRequest request = HEDGE__V1__EXPORT_REQUEST__INIT;
    request.reference = id;
    request.naming = naming;
    rpc_open(&transfer->request, on_zoned_images(transfer->cri, "Export", 0), &request, false, &listener,
             transfer);
}

/* From containerd to zoned. It is over when zoned answers. */

/* If ctr failed, its complaint says more than zoned's about an archive that was cut off. */
static void close_import_if_whole(struct transfer *transfer)
{
    if (transfer->pipe_ended && !transfer->ctr.child)
        rpc_request_send(transfer->request, NULL);
}

static int on_pipe_readable(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    (void)source, (void)events;
    struct transfer *transfer = userdata;
    scoped_free uint8_t *data = xreallocarray(NULL, 1, PIECE_MAX);
    ssize_t count = read(fd, data, PIECE_MAX);
    if (count > 0) {
        Hedge__V1__ImportRequest piece = HEDGE__V1__IMPORT_REQUEST__INIT;
        piece.data = (ProtobufCBinaryData){count, data};
        rpc_request_send(transfer->request, &piece);
        watch_pipe(transfer, false);
        note_progress(transfer);
    } else if (count == 0 || errno != EAGAIN) {
        transfer->pipe_ended = true;
        close_pipe(transfer);
        close_import_if_whole(transfer);
    }
    return 0;
}

static void on_ctr_exported(void *transfer, const struct err *failure)
{
    if (failure)
        transfer_end(transfer, failure);
    else
        close_import_if_whole(transfer);
}

static void on_piece_taken(void *transfer)
{
    watch_pipe(transfer, true);
}

static void on_import_progress(void *transfer, const void *message)
{
    (void)message;
    note_progress(transfer);
}

static void ask_for_import(struct transfer *transfer, Hedge__V1__Naming *naming)
{
    static const struct rpc_listener listener = {on_import_progress, transfer_end, on_piece_taken};
    Hedge__V1__ImportRequest request = HEDGE__V1__IMPORT_REQUEST__INIT;
    request.naming = naming;
    rpc_open(&transfer->request, on_zoned_images(transfer->cri, "Import", 0), &request, true, &listener,
             transfer);
}

/* containerd keeps names that zoned could not read, and that its own CRI would not find either. */
static size_t keep_full_names(char **kept, char *const *names, size_t count)
{
    size_t kept_count = 0;
    for (size_t i = 0; i < count && kept_count < IMAGE_NAMES_MAX / 2; i++)
        if (reference_is_full(names[i]))
            kept[kept_count++] = names[i];
    return kept_count;
}

static int open_pipe(struct transfer *transfer, const char *id, enum image_store to, struct err *e)
{
    bool reads = to == STORE_ZONED;
    transfer->ctr = (struct ctr){.exited = reads ? on_ctr_exported : transfer_end, .owner = transfer};
    if (ctr_start(&transfer->ctr, transfer->cri, reads ? id : NULL, e) < 0)
        return -1;
    int result =
        sd_event_add_io(transfer->cri->loop, &transfer->pipe_source, transfer->ctr.fd,
                        reads ? EPOLLIN : EPOLLOUT, reads ? on_pipe_readable : on_pipe_writable, transfer);
    watch_pipe(transfer, false);
    return result < 0 ? err_code(e, -result, "watch a pipe") : 0;
}

void transfer_start(struct cri *cri, const Runtime__V1__Image *image, enum image_store to, transferred *done,
                    void *owner)
{
    struct transfer *transfer = xcalloc(1, sizeof *transfer);
    *transfer = (struct transfer){.cri = cri, .done = done, .owner = owner};
    if (open_pipe(transfer, image->id, to, &transfer->failure) < 0) {
        timer_set(&transfer->timer, cri->loop, 0, give_up, transfer);
        return;
    }
    char *tags[IMAGE_NAMES_MAX / 2], *digests[IMAGE_NAMES_MAX / 2];
    Hedge__V1__Naming naming = HEDGE__V1__NAMING__INIT;
    naming.names = tags;
    naming.n_names = keep_full_names(tags, image->repo_tags, image->n_repo_tags);
    naming.repo_digests = digests;
    naming.n_repo_digests = keep_full_names(digests, image->repo_digests, image->n_repo_digests);
    if (to == STORE_ZONED)
        ask_for_import(transfer, &naming);
    else
        ask_for_export(transfer, image->id, &naming);
    note_progress(transfer);
}
