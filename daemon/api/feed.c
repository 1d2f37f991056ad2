#include "daemon/api/feed.h"

#include "daemon/records.h"
#include "daemon/warden-link.h"
#include "daemon/warden/log-segment.h"
#include "lib/message.h"
#include "lib/units.h"

struct feed {
    struct zone *zone;
    struct feed_options options;
    struct log_reader *reader;
    struct log_claim claim;
    sd_event_source *growth;
    uint64_t opened_at;
};

/* A message costs far more than its bytes, so each takes all that has gathered, up to these. */
enum { BATCH_PIECES_MAX = 4096, BATCH_BYTES_MAX = 256 * 1024 };

static int on_growth(sd_event_source *source, const struct inotify_event *event, void *userdata)
{
    (void)source, (void)event;
    const struct feed *feed = userdata;
    feed->options.grown(feed->options.owner);
    return 0;
}

struct feed *feed_open(struct zone *zone, const struct feed_options *options, struct err *e)
{
    struct container *container = options->container;
    uint64_t position = options->after_position, end = 0;
    if (options->only_new && log_find_end(zone->log_directory, container->number, &end, e) < 0)
        return NULL;
    struct feed *feed = xcalloc(1, sizeof *feed);
    *feed = (struct feed){.zone = zone, .options = *options, .opened_at = realtime_ns()};
    if (container) {
        feed->claim.holds = options->lossless;
        LIST_INSERT_HEAD(&container->claims, &feed->claim, siblings);
        if (options->lossless)
            warden_update_hold(container);
    }
    feed->reader = log_reader_open(zone->log_directory, container ? container->number : LOG_CONSOLE,
                                   MAX(position, end), e);
    int result = feed->reader && options->follow
                     ? sd_event_add_inotify_fd(zone->zoned->loop, &feed->growth, zone->log_directory,
                                               IN_MODIFY | IN_CREATE, on_growth, feed)
                     : 0;
    if (result < 0)
        err_record_errno(e, -result, "watch the logs of zone %s", zone->info->name);
    if (result < 0 || !feed->reader)
        feed_close(&feed);
    return feed;
}

void feed_close(struct feed **closing)
{
    scoped_free struct feed *feed = pointer_take(*closing);
    if (!feed)
        return;
    sd_event_source_disable_unref(feed->growth);
    log_reader_close(feed->reader);
    if (!feed->options.container)
        return;
    LIST_REMOVE(&feed->claim, siblings);
    if (feed->claim.holds)
        warden_update_hold(feed->options.container);
    zone_changed(feed->zone);
}

static void batch_add(Hedge__V1__OutputBatch *batch, const struct log_record *record)
{
    Hedge__V1__Output *piece =
        output_of(OUTPUT, .output = {record->size, xmemdup(record->data, record->size)});
    if (record->kind == LOG_STDERR)
        piece->kind_case = HEDGE__V1__OUTPUT__KIND_ERROR_OUTPUT;
    piece->position = record->position;
    piece->time = record->time_ns;
    batch->pieces[batch->n_pieces++] = xmemdup(piece, sizeof *piece);
}

/* A container counts as exited only once all of its output is in the log. */
static bool source_has_ended(const struct feed *feed)
{
    const struct container *container = feed->options.container;
    return feed->zone->info->state == ZONE_STATE(STOPPED) || (container && container_has_exited(container));
}

static bool is_past_the_end(const struct feed *feed, const struct log_record *record)
{
    return record->kind == LOG_EXIT ||
           (!feed->options.follow && record->time_ns > feed->opened_at && !source_has_ended(feed));
}

static void move_hold(struct feed *feed)
{
    struct container *container = feed->options.container;
    uint64_t segment = log_reader_segment(feed->reader);
    if (segment == feed->claim.segment)
        return;
    feed->claim.segment = segment;
    if (container->info->keep_unread_output && !feed->options.only_new && !container->gone &&
        segment > MAX(container->unread_segment, LOG_FIRST_SEGMENT)) {
        container->unread_segment = segment;
        records_note_container(container);
    }
    warden_update_hold(container);
}

int feed_pump(struct feed *feed, struct rpc_call *call, struct err *e)
{
    if (rpc_backlog(call) > 0)
        return 0;
    Hedge__V1__Output *pieces[BATCH_PIECES_MAX];
    Hedge__V1__OutputBatch batch = HEDGE__V1__OUTPUT_BATCH__INIT;
    batch.pieces = pieces;
    int more = 1;
    for (size_t size = 0; size < BATCH_BYTES_MAX && batch.n_pieces < BATCH_PIECES_MAX;) {
        struct log_record record;
        more = log_reader_next(feed->reader, &record, e);
        if (more > 0 && is_past_the_end(feed, &record))
            more = 0;
        if (more <= 0)
            break;
        batch_add(&batch, &record);
        size += record.size;
    }
    if (batch.n_pieces)
        rpc_send(call, output_of(BATCH, .batch = &batch));
    for (size_t i = 0; i < batch.n_pieces; i++)
        message_free(pieces[i]);
    if (feed->claim.holds)
        move_hold(feed);
    return more < 0 ? -1 : more == 0 && (!feed->options.follow || source_has_ended(feed));
}
