#include "daemon/api/feed.h"

#include <string.h>

#include "daemon/warden-link.h"
#include "daemon/warden/log.h"
#include "lib/units.h"

struct feed {
    struct zone *zone;
    struct feed_options options;
    struct log_reader *reader;
    struct log_claim claim;
    sd_event_source *growth;
    uint64_t opened_at;
};

/* Records joined into one message, since a message costs far more than its bytes. */
struct batch {
    struct log_record last;
    size_t size;
    uint8_t data[LOG_DATA_MAX];
};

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
    struct feed *feed = xcalloc(1, sizeof *feed);
    *feed = (struct feed){.zone = zone, .options = *options, .opened_at = realtime_ns()};
    if (container) {
        feed->claim.holds = options->lossless;
        LIST_INSERT_HEAD(&container->claims, &feed->claim, siblings);
        if (options->lossless)
            warden_update_hold(container);
    }
    feed->reader = log_reader_open(zone->log_directory, container ? container->number : LOG_CONSOLE,
                                   options->after_position, e);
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

static void batch_send(struct batch *batch, struct rpc_call *call)
{
    if (batch->size == 0)
        return;
    Hedge__V1__Output *output = output_of(OUTPUT, .output = {batch->size, batch->data});
    if (batch->last.kind == LOG_STDERR)
        output->kind_case = HEDGE__V1__OUTPUT__KIND_ERROR_OUTPUT;
    output->position = batch->last.position;
    output->time = batch->last.time_ns;
    rpc_send(call, output);
    batch->size = 0;
}

static void batch_add(struct batch *batch, const struct log_record *record, bool alone, struct rpc_call *call)
{
    if (batch->size &&
        (alone || batch->last.kind != record->kind || record->size > LOG_DATA_MAX - batch->size))
        batch_send(batch, call);
    memcpy(batch->data + batch->size, record->data, record->size);
    batch->size += record->size;
    batch->last = *record;
}

/* A container counts as exited only once all of its output is in the log. */
static bool source_has_ended(const struct feed *feed)
{
    const struct container *container = feed->options.container;
    return feed->zone->info->state == ZONE_STATE(STOPPED) || (container && container_has_exited(container));
}

int feed_pump(struct feed *feed, struct rpc_call *call, struct err *e)
{
    struct batch batch;
    batch.size = 0;
    int more = 1;
    while (more > 0 && !rpc_is_congested(call)) {
        struct log_record record;
        more = log_reader_next(feed->reader, &record, e);
        if (more > 0 && !feed->options.follow && record.time_ns > feed->opened_at && !source_has_ended(feed))
            more = 0;
        /* Only output fills the call, and so bounds this loop. */
        if (more > 0 && (record.kind == LOG_EXIT || record.size == 0))
            more = 0;
        if (more > 0)
            batch_add(&batch, &record, feed->options.exact_times, call);
    }
    batch_send(&batch, call);
    if (feed->claim.holds && feed->claim.segment != log_reader_segment(feed->reader)) {
        feed->claim.segment = log_reader_segment(feed->reader);
        warden_update_hold(feed->options.container);
    }
    return more < 0 ? -1 : more == 0 && (!feed->options.follow || source_has_ended(feed));
}
