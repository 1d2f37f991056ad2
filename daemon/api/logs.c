/* Logs and Console. */
#include "daemon/api/feed.h"
#include "daemon/kept-consoles.h"
#include "daemon/lookup.h"
#include "lib/message.h"

struct reading {
    struct rpc_call *call;
    struct zone *zone;
    struct container *container; /* or NULL */
    struct watch watch;
    struct feed *feed;
};

static void reading_end(struct reading *reading, const struct err *failure)
{
    rpc_finish(reading->call, failure);
    feed_close(&reading->feed);
    if (reading->container)
        container_unref(reading->container);
    zone_unwatch(reading->zone, &reading->watch);
    free(reading);
}

static void advance(void *owner)
{
    struct reading *reading = owner;
    struct err e;
    int ended = feed_pump(reading->feed, reading->call, &e);
    if (ended)
        reading_end(reading, ended < 0 ? &e : NULL);
}

static void on_cancelled(void *owner)
{
    reading_end(owner, NULL);
}

static void reading_start(struct rpc_call *call, struct zone *zone, struct feed_options options)
{
    static const struct rpc_observer observer = {.drained = advance, .cancelled = on_cancelled};
    struct reading *reading = xcalloc(1, sizeof *reading);
    *reading = (struct reading){
        .call = call, .zone = zone, .container = options.container ? container_ref(options.container) : NULL};
    zone_watch(zone, &reading->watch, advance, reading);
    rpc_observe(call, &observer, reading);
    options.grown = advance;
    options.owner = reading;
    struct err e;
    reading->feed = feed_open(zone, &options, &e);
    if (reading->feed)
        advance(reading);
    else
        reading_end(reading, &e);
}

void api_logs(struct rpc_call *call, const void *message, void *service)
{
    const Hedge__V1__LogsRequest *request = message;
    struct err e;
    struct container *container = lookup_container(service, request->target, &e);
    if (!container)
        rpc_finish(call, &e);
    else
        reading_start(call, container->zone,
                      (struct feed_options){.container = container,
                                            .after_position = request->after_position,
                                            .follow = request->follow});
}

static void answer_from_kept(struct rpc_call *call, const struct zoned *zoned, const char *zone,
                             const struct err *failure)
{
    scoped_free char *text = failure->code == ENOENT ? kept_consoles_read(zoned, zone) : NULL;
    if (!text) {
        rpc_finish(call, failure);
        return;
    }
    Hedge__V1__Output *piece = output_of(OUTPUT, .output = message_bytes(text));
    Hedge__V1__OutputBatch batch = HEDGE__V1__OUTPUT_BATCH__INIT;
    batch.pieces = &piece, batch.n_pieces = 1;
    rpc_reply(call, output_of(BATCH, .batch = &batch));
}

void api_console(struct rpc_call *call, const void *message, void *service)
{
    const Hedge__V1__ConsoleRequest *request = message;
    struct target target;
    struct err e;
    if (lookup_target(service, request->zone, &target, &e) < 0)
        answer_from_kept(call, service, request->zone, &e);
    else
        reading_start(call, target.zone, (struct feed_options){.follow = request->follow});
}
