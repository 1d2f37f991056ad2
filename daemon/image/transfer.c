/* Pull and Import calls: each waits its turn, then runs an intake on a thread while the loop carries
 * archive data to it and progress from it. */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "daemon/image/internal.h"
#include "lib/message.h"
#include "lib/text.h"

enum { RUNNING_MAX = 3, TRANSFERS_MAX = 128, NOTES_MAX = 256, PIECE_MAX = 1 << 20 };

struct transfer {
    struct intake intake; /* first, so that its callback finds the rest */
    TAILQ_ENTRY(transfer) link;
    struct images *images;
    struct rpc_call *call;
    bool is_pull, running;
    struct reference name;
    struct reference_text full_name;
    atomic_int notes; /* on their way to the loop */
    struct err refusal;

    int pipe_fd; /* to the helper */
    sd_event_source *pipe_source;
    uint8_t *piece;
    size_t piece_size, piece_written;
};

struct note {
    struct letter letter;
    struct transfer *transfer;
    Hedge__V1__ImageProgress *progress;
};

static void note_delivered(struct letter *letter)
{
    scoped_free struct note *note = (struct note *)letter;
    note->transfer->notes--;
    if (!rpc_is_congested(note->transfer->call))
        rpc_send(note->transfer->call, note->progress);
    message_free(note->progress);
}

static void post_progress(struct intake *intake, const Hedge__V1__ImageProgress *progress)
{
    struct transfer *transfer = (struct transfer *)intake;
    if (transfer->notes >= NOTES_MAX)
        return;
    transfer->notes++;
    struct note *note = xcalloc(1, sizeof *note);
    *note = (struct note){
        .letter.deliver = note_delivered, .transfer = transfer, .progress = message_copy(progress)};
    mailbox_post(transfer->images->mailbox, &note->letter);
}

static void close_pipe(struct transfer *transfer)
{
    transfer->pipe_source = sd_event_source_disable_unref(transfer->pipe_source);
    fd_close(&transfer->pipe_fd);
    free(pointer_take(transfer->piece));
}

static void start_waiting_transfers(struct images *images);

static void transfer_end(struct transfer *transfer, const struct err *failure)
{
    struct images *images = transfer->images;
    rpc_finish(transfer->call, failure);
    TAILQ_REMOVE(&images->transfers, transfer, link);
    close_pipe(transfer);
    fd_close(&transfer->intake.archive_fd);
    fd_close(&transfer->intake.cancel_fd);
    message_free(transfer->intake.credentials);
    message_free(transfer->intake.naming);
    message_free(transfer->intake.outcome);
    free(transfer);
    start_waiting_transfers(images);
}

static void report_images(void *job)
{
    struct transfer *transfer = job;
    const Hedge__Image__Outcome *outcome = transfer->intake.outcome;
    scoped_message Hedge__V1__ImageList *list = catalog_new_list();
    struct err e;
    for (size_t i = 0; i < outcome->n_images; i++)
        if (catalog_describe(transfer->images, outcome->images[i]->id, list, &e) < 0) {
            transfer_end(transfer, &e);
            return;
        }
    Hedge__V1__ImageProgress last = HEDGE__V1__IMAGE_PROGRESS__INIT;
    last.images = list->images;
    last.n_images = list->n_images;
    rpc_send(transfer->call, &last);
    transfer_end(transfer, NULL);
}

static int run_intake(void *job, struct err *e)
{
    struct transfer *transfer = job;
    if (intake_run(&transfer->intake, e) == 0)
        return 0;
    return transfer->is_pull ? err_wrap(e, "pull %s", reference_short(&transfer->name).text) : -1;
}

static void intake_returned(void *job, const struct err *failure)
{
    struct transfer *transfer = job;
    if (failure)
        transfer_end(transfer, transfer->refusal.code ? &transfer->refusal : failure);
    else
        sweep_start(transfer->images, report_images, transfer);
}

/* A second pull of one name waits for the first, and then finds the work done. */
static bool may_start(const struct transfer *transfer)
{
    int running = 0;
    const struct transfer *other = NULL;
    TAILQ_FOREACH (other, &transfer->images->transfers, link) {
        running += other->running;
        if (other->running && other->is_pull && text_equal(other->full_name.text, transfer->full_name.text))
            return false;
    }
    return !transfer->running && running < RUNNING_MAX;
}

static void start_waiting_transfers(struct images *images)
{
    struct transfer *transfer = NULL;
    TAILQ_FOREACH (transfer, &images->transfers, link)
        if (may_start(transfer)) {
            transfer->running = true;
            mailbox_run(images->mailbox, run_intake, intake_returned, transfer);
        }
}

static void refuse(struct transfer *transfer, int code, const char *why)
{
    struct err e;
    err_record(&e, code, "%s", why);
    if (transfer->running) {
        transfer->refusal = e;
        eventfd_write(transfer->intake.cancel_fd, 1);
    } else {
        transfer_end(transfer, &e);
    }
}

static void on_cancelled(void *transfer)
{
    refuse(transfer, ECANCELED, "cancelled");
}

/* The next piece is asked for only when this one is in the pipe, which holds the client back. */
static int on_pipe_writable(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    (void)events;
    struct transfer *transfer = userdata;
    ssize_t count =
        write(fd, transfer->piece + transfer->piece_written, transfer->piece_size - transfer->piece_written);
    if (count < 0 && errno != EAGAIN) {
        close_pipe(transfer); /* the helper has ended, and the intake says why */
        return 0;
    }
    transfer->piece_written += MAX(count, 0);
    if (transfer->piece_written < transfer->piece_size)
        return 0;
    free(pointer_take(transfer->piece));
    rpc_receive(transfer->call);
    return sd_event_source_set_enabled(source, SD_EVENT_OFF);
}

static void on_piece(void *owner, const void *message)
{
    struct transfer *transfer = owner;
    const Hedge__V1__ImportRequest *request = message;
    if (!request || transfer->pipe_fd < 0) {
        close_pipe(transfer);
    } else if (request->data.len > PIECE_MAX) {
        refuse(transfer, EINVAL, "a piece of the archive is larger than 1 MiB");
    } else if (request->data.len == 0) {
        rpc_receive(transfer->call);
    } else {
        transfer->piece = xmemdup(request->data.data, request->data.len);
        transfer->piece_size = request->data.len;
        transfer->piece_written = 0;
        sd_event_source_set_enabled(transfer->pipe_source, SD_EVENT_ON);
    }
}

static int open_pipe(struct transfer *transfer, struct err *e)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(e, "make a pipe");
    transfer->intake.archive_fd = ends[0];
    transfer->pipe_fd = ends[1];
    fcntl(ends[1], F_SETPIPE_SZ, PIECE_MAX); /* only for speed */
    if (fcntl(ends[1], F_SETFL, O_NONBLOCK) < 0)
        return err_sys(e, "make a pipe");
    int result = sd_event_add_io(transfer->images->options.loop, &transfer->pipe_source, ends[1], EPOLLOUT,
                                 on_pipe_writable, transfer);
    if (result >= 0)
        result = sd_event_source_set_enabled(transfer->pipe_source, SD_EVENT_OFF);
    return result < 0 ? err_code(e, -result, "watch a pipe") : 0;
}

static int transfer_prepare(struct transfer *transfer, const char *name, struct err *e)
{
    int count = 0;
    const struct transfer *other = NULL;
    TAILQ_FOREACH (other, &transfer->images->transfers, link)
        count++;
    if (count > TRANSFERS_MAX)
        return err_set(e, EBUSY, "%d pulls and imports are under way, which is the limit", TRANSFERS_MAX);
    if (transfer->is_pull || *name) {
        if (reference_parse(name, &transfer->name, e) < 0)
            return -1;
        if (!transfer->is_pull && *transfer->name.digest)
            return err_set(e, EINVAL, "the tag for an imported image cannot have a digest");
        transfer->full_name = reference_full(&transfer->name);
        transfer->intake.name = transfer->full_name.text;
    }
    if ((transfer->intake.cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return err_sys(e, "make an event descriptor");
    return transfer->is_pull ? 0 : open_pipe(transfer, e);
}

/* Returns NULL after ending the call. */
static struct transfer *transfer_new(struct images *images, struct rpc_call *call, bool is_pull,
                                     const char *name)
{
    static const struct rpc_observer observer = {.received = on_piece, .cancelled = on_cancelled};
    struct transfer *transfer = xcalloc(1, sizeof *transfer);
    *transfer = (struct transfer){.images = images, .call = call, .is_pull = is_pull, .pipe_fd = -1};
    transfer->intake = (struct intake){.store = &images->store,
                                       .options = &images->options,
                                       .archive_fd = -1,
                                       .cancel_fd = -1,
                                       .progress = post_progress};
    TAILQ_INSERT_TAIL(&images->transfers, transfer, link);
    struct err e;
    if (transfer_prepare(transfer, name, &e) < 0) {
        transfer_end(transfer, &e);
        return NULL;
    }
    rpc_observe(call, &observer, transfer);
    return transfer;
}

void transfer_pull(struct rpc_call *call, const void *message, void *images)
{
    const Hedge__V1__PullRequest *request = message;
    struct transfer *transfer = transfer_new(images, call, true, request->reference);
    if (transfer && request->credentials)
        transfer->intake.credentials = message_copy(request->credentials);
    start_waiting_transfers(images);
}

void transfer_import(struct rpc_call *call, const void *message, void *images)
{
    const Hedge__V1__ImportRequest *request = message;
    struct err e;
    if (request->naming && naming_check(request->naming, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    struct transfer *transfer = transfer_new(images, call, false, request->tag);
    if (transfer && request->naming)
        transfer->intake.naming = message_copy(request->naming);
    if (transfer)
        on_piece(transfer, request);
    start_waiting_transfers(images);
}
