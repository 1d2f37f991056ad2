/* The source's thread. The steps that begin with `loop_` run on the loop. */
#include <stdio.h>

#include "daemon/migration/internal.h"
#include "daemon/migration/luggage.h"
#include "daemon/migration/offer.h"
#include "daemon/migration/rounds.h"
#include "daemon/network/network.h"
#include "daemon/resources/resources.h"
#include "daemon/sleep/internal.h"
#include "daemon/volume/block-devices.h"
#include "idm/wire.h"
#include "lib/db.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"

#define PROGRESS_INTERVAL_NS (200 * NS_PER_MS)
#define SMALL_PASS_BYTES MIB

enum { DISK_PASSES_MAX = 5 };

struct departure {
    struct zoned *zoned;
    struct zone *zone;
    struct watch watch;
    struct timer *deadline;
    struct err cause; /* why it was cut */
    char *id, *node, *token;
    uint32_t domain, longest_pause_ms;
    uint64_t patience_ms;
    struct peer control, memory;

    Hedge__Migration__Offer *offer;
    Hedge__Migration__Preparation needs;
    Hedge__V1__BlockDevices *devices; /* the volumes that may be block devices */
    struct luggage *luggage;
    struct rounds rounds;
    struct move_progress progress;
    uint64_t told_at, round_began_at, file_bytes;
    bool has_parted, is_suspended;
    enum { NOT_ASKED, UNANSWERED, ARRIVED } verdict;
    struct err result;
};

static int loop_show_progress(void *context, struct err *e)
{
    (void)e;
    struct departure *departure = context;
    struct zone *zone = departure->zone;
    zone->move.progress = departure->progress;
    zone->move.changes_address = zone->info->network && !departure->offer->address;
    zone_changed(zone);
    return 1;
}

static void show_progress(struct departure *departure, uint64_t done, uint64_t total)
{
    uint64_t now = monotonic_ns();
    departure->progress.done = done, departure->progress.total = total;
    if (departure->is_suspended || now - departure->told_at < PROGRESS_INTERVAL_NS)
        return;
    departure->told_at = now;
    on_loop(departure->zoned, loop_show_progress, departure, &(struct err){0});
}

static void begin_step(struct departure *departure, const char *subject, const char *activity)
{
    snprintf(departure->progress.subject, sizeof departure->progress.subject, "%s", subject);
    snprintf(departure->progress.activity, sizeof departure->progress.activity, "%s", activity);
    departure->told_at = 0;
    show_progress(departure, 0, 0);
}

static void add_progress(void *context, uint64_t bytes)
{
    struct departure *departure = context;
    show_progress(departure, departure->progress.done + bytes, 0);
}

static int send_piece(void *context, const Hedge__Migration__Piece *piece, struct err *e)
{
    struct departure *departure = context;
    departure->file_bytes += piece->data.len;
    add_progress(departure, piece->data.len);
    return peer_send(&departure->control, to_peer(PIECE, .piece = (Hedge__Migration__Piece *)piece), e);
}

/* Returns 1 if the zone is awake, and fit to go. */
static int is_ready(const struct departure *departure, struct err *e)
{
    struct zone *zone = departure->zone;
    if (departure->cause.code)
        return err_set(e, departure->cause.code, "%s", departure->cause.text);
    if (sleep_check_savable(zone, e) < 0)
        return -1;
    if (zone->info->sleep && !zone->sleep.is_to_wake)
        sleep_wake(zone);
    return !zone->info->sleep && sleep_is_at_rest(zone);
}

static int await_zone(struct departure *departure, loop_step *step, struct err *e)
{
    return on_loop_until(departure->zoned, step, departure,
                         "its containers, volumes and rules to stop changing", departure->patience_ms, e);
}

static int loop_describe(void *context, struct err *e)
{
    struct departure *departure = context;
    int ready = is_ready(departure, e);
    if (ready <= 0)
        return ready;
    departure->domain = departure->zone->info->domain;
    departure->devices = block_devices_suspect(departure->zone);
    departure->luggage = luggage_new(departure->zone, send_piece, departure);
    return (departure->offer = offer_describe(departure->zone, departure->token, e)) ? 1 : -1;
}

static int make_offer(struct departure *departure, struct err *e)
{
    Hedge__Migration__Offer *offer = departure->offer;
    /* A pod's address is the cluster's to give. */
    if (*offer->token)
        message_free(pointer_take(offer->address));
    else if (offer->manifest->zone->network && !offer->address &&
             network_get_address(departure->zoned, departure->id, &offer->address, e) < 0)
        return -1;
    for (size_t i = 0; i < offer->n_images; i++)
        if (images_name(departure->zoned, offer->images[i], e) < 0)
            return -1;
    scoped_message Hedge__Migration__Message *answer =
        peer_ask(&departure->control, to_peer(OFFER, .offer = offer), SAID(NEEDS), e);
    for (size_t i = 0; answer && i < answer->needs->n_images; i++) {
        if (answer->needs->images[i] >= offer->n_images)
            return err_set(e, EPROTO, "%s wants an image that the zone does not have", departure->node);
        char *id = offer->images[answer->needs->images[i]]->id;
        scoped_free char *subject = xasprintf("image %.12s", text_after(id, "sha256:") ?: id);
        begin_step(departure, subject, "sending");
        if (images_send(departure->zoned, &departure->control, id, add_progress, departure, e) < 0)
            return -1;
    }
    return answer ? 0 : -1;
}

/* Until little is left, or that gains nothing. */
static int send_files(struct departure *departure, struct err *e)
{
    uint64_t before = UINT64_MAX;
    for (int pass = 0; pass < DISK_PASSES_MAX; pass++) {
        departure->file_bytes = 0;
        if (luggage_send_disks(departure->luggage, e) < 0 || luggage_send_logs(departure->luggage, e) < 0)
            return -1;
        if (departure->file_bytes <= SMALL_PASS_BYTES || departure->file_bytes >= before)
            break;
        before = departure->file_bytes;
    }
    return 0;
}

static int loop_hold_still(void *context, struct err *e)
{
    struct departure *departure = context;
    struct zone *zone = departure->zone;
    int ready = is_ready(departure, e);
    if (ready <= 0 || zone->resources.grows_until)
        return MIN(ready, 0);
    if (!zone->resources.holds_still && resources_hold_still(zone, true, e) < 0)
        return -1;
    if (!resources_are_settled(zone))
        return 0;
    return offer_check(departure->offer, zone, e) < 0 || offer_measure(zone, &departure->needs, e) < 0 ? -1
                                                                                                       : 1;
}

static Hedge__V1__BlockDevices *describe_devices(const struct departure *departure, struct err *e)
{
    return block_devices_describe(departure->zoned->xen, departure->domain, departure->devices,
                                  departure->is_suspended, e);
}

static int prepare_target(struct departure *departure, struct err *e)
{
    begin_step(departure, departure->node, "making room");
    if (peer_dial(&departure->memory, departure->zoned, departure->node, e) < 0 ||
        await_zone(departure, loop_hold_still, e) < 0)
        return -1;
    scoped_message Hedge__V1__BlockDevices *devices = describe_devices(departure, e);
    Hedge__Migration__Preparation needs = departure->needs;
    needs.block_devices = devices;
    scoped_message Hedge__Migration__Message *done =
        devices ? peer_ask(&departure->control, to_peer(PREPARATION, .preparation = &needs), SAID(DONE), e)
                : NULL;
    if (!done || peer_send(&departure->memory, to_peer(MEMORY, .memory = departure->offer->id), e) < 0)
        return -1;
    return peer_make_blocking(&departure->memory, e);
}

/* From here on, the next zoned would not let a suspended domain go on without the target's word. */
static int loop_part(void *context, struct err *e)
{
    struct departure *departure = context;
    struct zone *zone = departure->zone;
    int ready = is_ready(departure, e);
    if (ready <= 0 || offer_check(departure->offer, zone, e) < 0)
        return ready ? -1 : 0;
    zone->info->migration->phase = MIGRATION_PHASE(HANDED_OVER);
    zone->info->address_is_elsewhere = departure->offer->address != NULL;
    if (sleep_begin_falling(zone, e) < 0)
        return -1;
    zone->working = departure->has_parted = true;
    return db_sync(zone->zoned->db, e) < 0 ? -1 : 1;
}

static int part(struct departure *departure, struct err *e)
{
    begin_step(departure, "disks and logs", "catching up");
    if (send_files(departure, e) < 0 || await_zone(departure, loop_part, e) < 0)
        return -1;
    begin_step(departure, departure->node, "handing over");
    if (sleep_close_link(departure->zone, IDM_CONTROL_LEAVE, e) < 0 ||
        luggage_send_logs(departure->luggage, e) < 0)
        return -1;
    return peer_send(&departure->control, to_peer(STOPPING, .stopping = NO_CONTENT), e);
}

/* The last pass is likely to take as long as this one, and likewise the last round. */
static int check_pause(struct departure *departure, uint64_t round_ms, struct err *e)
{
    uint64_t began_at = monotonic_ns();
    if (luggage_send_disks(departure->luggage, e) < 0)
        return -1;
    uint64_t pause_ms = round_ms + (monotonic_ns() - began_at) / NS_PER_MS;
    return departure->longest_pause_ms && pause_ms > departure->longest_pause_ms
               ? err_set(
                     e, EAGAIN,
                     "it changes its memory or disks too fast: the last of them would take %.2f s to send",
                     (double)pause_ms / 1000)
               : 0;
}

static void begin_round(struct departure *departure)
{
    scoped_free char *activity = xasprintf("round %u", departure->rounds.count + 1);
    if (!departure->has_parted)
        begin_step(departure, "memory", activity);
    departure->round_began_at = monotonic_ns();
}

static void on_memory_sent(void *context, uint64_t done, uint64_t total)
{
    struct departure *departure = context;
    if (!departure->has_parted)
        show_progress(departure, done, total);
}

static int after_round(void *context, uint64_t bytes, struct err *e)
{
    struct departure *departure = context;
    uint64_t duration_ms = (monotonic_ns() - departure->round_began_at) / NS_PER_MS;
    enum round_verdict verdict = rounds_judge(&departure->rounds, bytes, duration_ms);
    bool is_last = verdict == ROUND_STOP || verdict == ROUND_PART_AND_STOP;
    if ((verdict == ROUND_PART || verdict == ROUND_PART_AND_STOP) && part(departure, e) < 0)
        return -1;
    if ((is_last || verdict == ROUND_PART) && check_pause(departure, is_last ? duration_ms : 0, e) < 0)
        return -1;
    begin_round(departure);
    return is_last;
}

static int suspend(void *context, struct err *e)
{
    struct departure *departure = context;
    departure->is_suspended = true;
    return xen_suspend_domain(departure->zoned->xen, departure->domain, departure->patience_ms,
                              &(uint64_t){0}, e);
}

/* A write that is still under way now is one that the zone will ask for again. */
static int send_the_rest(void *context, struct err *e)
{
    struct departure *departure = context;
    if (departure->offer->address) {
        scoped_message Hedge__Net__Answer *flows = network_get_flows(departure->zoned, departure->id, e);
        if (!flows || peer_send(&departure->control, to_peer(FLOWS, .flows = flows->data), e) < 0)
            return -1;
    }
    scoped_message Hedge__V1__BlockDevices *devices = describe_devices(departure, e);
    if (!devices || luggage_send_disks(departure->luggage, e) < 0)
        return -1;
    departure->verdict = UNANSWERED;
    return peer_send(&departure->control, to_peer(FINISH, .finish = devices), e);
}

static int send_memory(struct departure *departure, struct err *e)
{
    struct xen_sender sender = {
        departure, on_memory_sent, after_round,
        suspend,   send_the_rest,  (unsigned)(departure->zoned->settings->migration.timeout / 1000)};
    begin_round(departure);
    if (xen_send_domain(departure->zoned->xen, departure->domain, departure->memory.framed.fd, &sender, e) ==
        0)
        return 0;
    if (e->code == EPIPE || e->code == ECONNRESET)
        err_record(e, ECONNRESET, "the connection to %s was lost", departure->node);
    peer_explain(&departure->control, e);
    return -1;
}

static int hear_outcome(struct departure *departure, struct err *e)
{
    departure->control.timeout_ms = (int)(2 * departure->patience_ms);
    scoped_message Hedge__Migration__Message *answer = peer_receive(&departure->control, e);
    if (!answer || answer->kind_case != SAID(OUTCOME) || !answer->outcome->has_arrived)
        return answer ? err_set(e, EPROTO, "the answer of %s makes no sense", departure->node) : -1;
    departure->verdict = ARRIVED;
    return *answer->outcome->problem ? err_set(e, EIO, "it has arrived, but does not run there: %.500s",
                                               text_make_printable(answer->outcome->problem))
                                     : 0;
}

static int leave(struct departure *departure, struct err *e)
{
    if (peer_dial(&departure->control, departure->zoned, departure->node, e) < 0 ||
        await_zone(departure, loop_describe, e) < 0 || make_offer(departure, e) < 0)
        return -1;
    begin_step(departure, "disks and logs", "sending");
    if (send_files(departure, e) < 0 || prepare_target(departure, e) < 0 || send_memory(departure, e) < 0)
        return -1;
    return hear_outcome(departure, e);
}

static int loop_end(void *context, struct err *e)
{
    struct departure *departure = context;
    struct zone *zone = departure->zone;
    const struct err *failure =
        departure->cause.code && departure->verdict != ARRIVED ? &departure->cause : &departure->result;
    timer_cancel(&departure->deadline);
    zone->move.departure = NULL;
    zone->move.failure = *failure;
    zone->working &= !departure->has_parted;
    if (zone->resources.holds_still)
        resources_hold_still(zone, false, e);
    if (departure->verdict == ARRIVED)
        handover_complete(zone);
    else if (departure->verdict == UNANSWERED && !departure->control.has_refused)
        handover_doubt(zone, failure);
    else
        handover_undo(zone, failure);
    zone_unwatch(zone, &departure->watch);
    return 1;
}

/* The zone does not wait for the connections to close. */
static int run(void *context, struct err *e)
{
    struct departure *departure = context;
    if (leave(departure, e) < 0)
        departure->result = *e;
    peer_cut(&departure->memory);
    peer_cut(&departure->control);
    luggage_free(departure->luggage);
    on_loop(departure->zoned, loop_end, departure, e);
    peer_close(&departure->memory);
    peer_close(&departure->control);
    return 0;
}

static void on_returned(void *context, const struct err *failure)
{
    scoped_free struct departure *departure = context;
    if (failure) {
        departure->result = *failure;
        loop_end(departure, &(struct err){0});
    }
    message_free(departure->offer);
    message_free(departure->devices);
    free(departure->id);
    free(departure->node);
    free(departure->token);
}

void departure_cut(struct departure *departure, const struct err *cause)
{
    if (departure->cause.code)
        return;
    departure->cause = *cause;
    peer_cut(&departure->memory);
    peer_cut(&departure->control);
    zone_changed(departure->zone);
}

static void on_deadline(void *owner)
{
    departure_cut(owner, &(struct err){ETIMEDOUT, "it took longer than migration.timeout"});
}

static void on_zone_changed(void *owner)
{
    struct departure *departure = owner;
    if (!zone_is_live(departure->zone))
        departure_cut(departure, &(struct err){ESRCH, "it has stopped"});
}

void departure_start(struct zone *zone, const char *token, uint32_t longest_pause_ms)
{
    const struct settings *settings = zone->zoned->settings;
    struct departure *departure = zone->move.departure = xcalloc(1, sizeof *departure);
    *departure = (struct departure){.zoned = zone->zoned,
                                    .zone = zone,
                                    .id = xstrdup(zone->info->id),
                                    .node = xstrdup(zone->info->migration->peer),
                                    .token = xstrdup(token),
                                    .longest_pause_ms = longest_pause_ms,
                                    .patience_ms = settings->zones.start_timeout,
                                    .control = PEER_INIT,
                                    .memory = PEER_INIT};
    zone_watch(zone, &departure->watch, on_zone_changed, departure);
    timer_set(&departure->deadline, zone->zoned->loop, settings->migration.timeout, on_deadline, departure);
    mailbox_run(zone->zoned->mailbox, run, on_returned, departure);
}
