/* The target's thread, and the life of its zone until that may run. The steps that begin with `loop_` run on
 * the loop.
 */
#include <sys/socket.h>
#include <sys/stat.h>

#include "daemon/checkpoint/manifest.h"
#include "daemon/events.h"
#include "daemon/life.h"
#include "daemon/lookup.h"
#include "daemon/migration/copy.h"
#include "daemon/migration/internal.h"
#include "daemon/network/network.h"
#include "daemon/records.h"
#include "daemon/sleep/internal.h"
#include "daemon/volume/block-devices.h"
#include "lib/db.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/text.h"

struct arrival {
    LIST_ENTRY(arrival) siblings;
    struct zoned *zoned;
    struct peer *peer;
    const Hedge__Migration__Offer *offer;
    struct uuid_text id; /* of its zone */
    char *directory;     /* once it is listed */
    uint64_t patience_ms;
    struct copy_writer files;

    struct zone *zone;
    struct watch watch;
    int memory; /* the stream, until it has been read */
    bool is_filled, is_called_off, has_arrived;
    struct err trouble; /* since it has */
};

static struct arrival *find(const struct zoned *zoned, const struct peer *peer, const char *id)
{
    struct arrival *arrival = NULL;
    LIST_FOREACH (arrival, &zoned->migration.arrivals, siblings)
        if (text_equal(arrival->offer->id, id) && text_equal(arrival->peer->name, peer->name))
            break;
    return arrival;
}

static int check_wanted(const struct arrival *arrival, struct err *e)
{
    if (arrival->zone && !zone_is_live(arrival->zone))
        return err_set(e, EIO, "%s", arrival->zone->info->reason);
    if (arrival->zone && (arrival->zone->closed || arrival->zoned->is_drained))
        return err_set(e, EBUSY, "the node is being drained");
    if (*arrival->offer->token && !takeover_find(arrival->zoned, arrival->offer->token))
        return err_set(e, ECANCELED, "no pod waits for the zone");
    return arrival->is_called_off ? err_set(e, ECANCELED, "the migration was called off") : 0;
}

/* Returns 0 while an earlier copy of the zone is on its way out. */
static int loop_admit(void *context, struct err *e)
{
    struct arrival *arrival = context;
    struct zoned *zoned = arrival->zoned;
    const Hedge__Migration__Offer *offer = arrival->offer;
    struct uuid uuid;
    if (!offer->manifest || !uuid_read(offer->id, &uuid) || find(zoned, arrival->peer, offer->id))
        return err_set(e, EBADMSG, "the offer makes no sense");
    if (manifest_check_here(zoned, offer->manifest, e) < 0 || check_wanted(arrival, e) < 0)
        return -1;
    Hedge__V1__CreateRequest own = HEDGE__V1__CREATE_REQUEST__INIT;
    own.id = offer->manifest->zone->id, own.name = offer->manifest->zone->name;
    const Hedge__V1__CreateRequest *request = takeover_find(zoned, offer->token) ?: &own;
    if (!uuid_read(request->id, &uuid))
        return err_set(e, EBADMSG, "the offer makes no sense");
    const struct zone *earlier = lookup_by_id(zoned, request->id);
    if (earlier && earlier->removing)
        return 0;
    arrival->id = uuid_format(&uuid);
    scoped_free char *directory =
        xasprintf("%s/zones/%s", zoned->settings->state_directory, arrival->id.text);
    if (create_check_request(zoned, request, e) < 0)
        return -1;
    /* The next zoned removes a directory there that has no record. */
    if (mkdir(directory, 0700) < 0)
        return errno == EEXIST ? err_set(e, EBUSY, "an earlier try is still being cleared away")
                               : err_sys(e, "create %s", directory);
    arrival->files.directory = arrival->directory = pointer_take(directory);
    LIST_INSERT_HEAD(&zoned->migration.arrivals, arrival, siblings);
    return 1;
}

/* The source may be sending only memory, or nothing. */
static void on_zone_changed(void *owner)
{
    const struct arrival *arrival = owner;
    if ((zone_is_live(arrival->zone) && !arrival->zone->closed) || arrival->has_arrived)
        return;
    shutdown(arrival->peer->framed.fd, SHUT_RD);
    if (arrival->memory >= 0)
        shutdown(arrival->memory, SHUT_RDWR);
}

static int revive(struct arrival *arrival, struct err *e)
{
    const Hedge__Migration__Offer *offer = arrival->offer;
    Hedge__V1__Migration migration = HEDGE__V1__MIGRATION__INIT;
    migration.id = offer->id, migration.peer = arrival->peer->name,
    migration.phase = MIGRATION_PHASE(ARRIVING);
    struct revival revival = {arrival->id.text, "", &migration,
                              .pod = takeover_find(arrival->zoned, offer->token)};
    if (revival.pod)
        revival.name = revival.pod->name;
    else if (offer->manifest->zone->network && (revival.address = offer->address) && !*offer->address->home)
        message_set_text(&offer->address->home, arrival->peer->name);
    if (!(arrival->zone = manifest_revive(arrival->zoned, offer->manifest, &revival, e)))
        return -1;
    arrival->zone->move.arrival = arrival;
    arrival->files.owner = arrival->zone->uid;
    zone_watch(arrival->zone, &arrival->watch, on_zone_changed, arrival);
    return 0;
}

static int loop_prepare(void *context, struct err *e)
{
    struct arrival *arrival = context;
    if (check_wanted(arrival, e) < 0 || (!arrival->zone && revive(arrival, e) < 0))
        return -1;
    return arrival->zone->move.built.id != 0;
}

static void on_prepared(struct job *job, const struct err *failure)
{
    if (failure)
        zone_fail(job->zone, failure);
    else
        job->zone->move.built = job->built;
}

static int job_read_memory(const struct zone *zone, struct job *job, struct err *e)
{
    (void)job;
    return xen_receive_domain(zone->zoned->xen, &zone->move.built, zone->move.arrival->memory,
                              (unsigned)(zone->zoned->settings->migration.timeout / 1000), e);
}

static void on_filled(struct job *job, const struct err *failure)
{
    struct arrival *arrival = job->zone->move.arrival;
    fd_close(&arrival->memory);
    arrival->is_filled = !failure;
    if (failure)
        zone_fail(job->zone, failure);
}

void arrival_advance(struct arrival *arrival)
{
    struct zone *zone = arrival->zone;
    if (!zone_is_live(zone) || arrival->has_arrived)
        return;
    network_advance(zone);
    if (!zone_is_live(zone) || zone->working)
        return;
    if (!zone->has_disks)
        waking_place_disks(zone);
    else if (zone->move.built.id && arrival->memory >= 0)
        job_start(zone, NULL, job_read_memory, on_filled);
    else if (!zone->move.built.id && (!zone->info->network || *zone->info->mac) &&
             !zone->zoned->pool.is_yielding)
        job_start(zone, NULL, job_prepare_domain, on_prepared);
}

/* zone-net waits only so long for a card to be taken up. */
static int loop_join_card(void *context, struct err *e)
{
    struct arrival *arrival = context;
    arrival->zone->has_card = true;
    zone_changed(arrival->zone);
    return check_wanted(arrival, e);
}

/* This record is the decision. */
static int loop_commit(void *context, struct err *e)
{
    struct arrival *arrival = context;
    struct zone *zone = arrival->zone;
    if (check_wanted(arrival, e) < 0)
        return -1;
    if (!arrival->is_filled)
        return 0;
    Hedge__V1__Zone before = *zone->info;
    zone->info->migration = NULL;
    zone->info->sleep->is_restored = zone->info->address_is_elsewhere = false;
    zone->info->domain = zone->move.built.id;
    zone->console_port = zone->move.built.console_port;
    if (records_save_arrival(zone, arrival->offer->id, e) < 0) {
        *zone->info = before;
        zone->info->sleep->is_restored = true;
        return -1;
    }
    message_free(before.migration);
    /* A power cut must not give it back to the source once it has written to storage that both share. */
    const Hedge__V1__BlockDevices *devices = zone->info->sleep->block_devices;
    if (devices && devices->n_items && db_sync(zone->zoned->db, e) < 0)
        log_warning("zone %s: %s", zone->info->name, e->text);
    arrival->has_arrived = true;
    zone->move.built = (struct xen_built_domain){0};
    waking_take_up_domain(zone);
    events_emit_change(zone, "zone.arrive", arrival->peer->name);
    zone_changed(zone);
    return 1;
}

static int loop_see_it_run(void *context, struct err *e)
{
    const struct zone *zone = ((struct arrival *)context)->zone;
    if (!zone_is_live(zone))
        return *zone->info->reason ? err_set(e, EIO, "%s", zone->info->reason) : 1;
    return !zone->info->sleep;
}

static int loop_make_durable(void *context, struct err *e)
{
    return db_sync(((struct zoned *)context)->db, e);
}

static int send_outcome(struct zoned *zoned, struct peer *peer, bool has_arrived, const char *problem,
                        struct err *e)
{
    Hedge__Migration__Outcome outcome = HEDGE__MIGRATION__OUTCOME__INIT;
    outcome.has_arrived = has_arrived, outcome.problem = (char *)problem;
    if (has_arrived)
        on_loop(zoned, loop_make_durable, zoned, &(struct err){0});
    return peer_send(peer, to_peer(OUTCOME, .outcome = &outcome), e);
}

static int prepare(struct arrival *arrival, const Hedge__Migration__Preparation *needs, struct err *e)
{
    Hedge__V1__Sleep *sleep = arrival->offer->manifest->zone->sleep;
    sleep->memory_bytes = needs->memory_bytes, sleep->paging_bytes = needs->paging_bytes;
    message_free(sleep->block_devices);
    sleep->block_devices = needs->block_devices ? message_copy(needs->block_devices) : NULL;
    copy_writer_close(&arrival->files);
    if (on_loop_until(arrival->zoned, loop_prepare, arrival, "the zone's network, disks and domain",
                      arrival->patience_ms, e) < 0)
        return -1;
    return peer_send(arrival->peer, to_peer(DONE, .done = NO_CONTENT), e);
}

static int finish(struct arrival *arrival, const Hedge__V1__BlockDevices *as_left, struct err *e)
{
    return block_devices_check_contents(as_left, e) < 0
               ? -1
               : on_loop_until(arrival->zoned, loop_commit, arrival, "the rest of the memory",
                               arrival->zoned->settings->migration.timeout, e);
}

static int take(struct arrival *arrival, const Hedge__Migration__Message *message, struct err *e)
{
    struct zoned *zoned = arrival->zoned;
    if (message->kind_case == SAID(PIECE))
        return copy_write(&arrival->files, message->piece, e);
    if (message->kind_case == SAID(PREPARATION) && !arrival->zone)
        return prepare(arrival, message->preparation, e);
    if (message->kind_case == SAID(STOPPING) && arrival->zone)
        return on_loop(zoned, loop_join_card, arrival, e);
    if (message->kind_case == SAID(FLOWS) && arrival->zone)
        return message->flows.len ? network_put_flows(zoned, arrival->id.text, message->flows, e) : 0;
    if (message->kind_case == SAID(FINISH) && arrival->zone)
        return finish(arrival, message->finish, e);
    return err_set(e, EPROTO, "a message is out of order");
}

/* The zone believes that what it synced at the source is safe. One that is gone has been renamed for a pod.
 */
static void sync_volumes(const struct arrival *arrival)
{
    const Hedge__Checkpoint__Manifest *manifest = arrival->offer->manifest;
    for (size_t i = 0; i < manifest->n_files; i++) {
        if (manifest->files[i]->kind != FILE_KIND(VOLUME))
            continue;
        scoped_free char *path = archive_file_path(arrival->directory, manifest->files[i]);
        scoped_fd int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        if (fd >= 0 && fsync(fd) < 0)
            log_warning("sync %s: %m", path);
    }
}

static int receive_zone(struct arrival *arrival, struct err *e)
{
    if (images_fetch_missing(arrival->zoned, arrival->peer, arrival->offer, e) < 0)
        return -1;
    while (!arrival->has_arrived) {
        scoped_message Hedge__Migration__Message *message = peer_receive(arrival->peer, e);
        if (!message || take(arrival, message, e) < 0)
            return -1;
    }
    on_loop_until(arrival->zoned, loop_see_it_run, arrival, "it to wake", arrival->patience_ms,
                  &arrival->trouble);
    sync_volumes(arrival);
    return 0;
}

/* The zone's own reason is the better one, if it has stopped. */
static int loop_give_up(void *context, struct err *e)
{
    struct arrival *arrival = context;
    struct zone *zone = arrival->zone;
    check_wanted(arrival, e);
    arrival->is_called_off = true;
    if (zone && !zone->gone) {
        zone_stop(zone, "its migration has failed: %s", e->text);
        zone_remove(zone);
    }
    return 1;
}

static int loop_unlist(void *context, struct err *e)
{
    (void)e;
    struct arrival *arrival = context;
    struct zone *zone = arrival->zone;
    if (zone && zone->working && arrival->memory >= 0)
        return 0;
    LIST_REMOVE(arrival, siblings);
    fd_close(&arrival->memory);
    if (zone) {
        zone->move.arrival = NULL;
        zone_unwatch(zone, &arrival->watch);
    }
    return 1;
}

int arrival_serve(struct zoned *zoned, struct peer *peer, const Hedge__Migration__Offer *offer, struct err *e)
{
    struct arrival arrival = {.zoned = zoned,
                              .peer = peer,
                              .offer = offer,
                              .memory = -1,
                              .patience_ms = zoned->settings->zones.start_timeout};
    if (on_loop_until(zoned, loop_admit, &arrival, "an earlier copy of the zone to go", arrival.patience_ms,
                      e) < 0)
        return -1;
    int result = receive_zone(&arrival, e);
    copy_writer_close(&arrival.files);
    if (result < 0)
        on_loop(zoned, loop_give_up, &arrival, e);
    struct err later;
    if (!arrival.zone)
        tree_remove(arrival.directory, &later);
    on_loop_until(zoned, loop_unlist, &arrival, "the memory's reader", 0, &later);
    free(arrival.directory);
    /* A refusal must never follow the decision. */
    if (result == 0)
        send_outcome(zoned, peer, true, arrival.trouble.text, &later);
    return result;
}

struct visit {
    struct zoned *zoned;
    const struct peer *peer;
    const char *id;
    bool has_arrived;
};

static int loop_take_memory(void *context, struct err *e)
{
    const struct visit *visit = context;
    struct arrival *arrival = find(visit->zoned, visit->peer, visit->id);
    if (!arrival || !arrival->zone || arrival->memory >= 0 || arrival->is_filled)
        return err_set(e, ENOENT, "no zone waits for that memory");
    if (check_wanted(arrival, e) < 0)
        return -1;
    zone_changed(arrival->zone);
    return (arrival->memory = fcntl(visit->peer->framed.fd, F_DUPFD_CLOEXEC, 0)) < 0
               ? err_sys(e, "keep a socket")
               : 1;
}

int arrival_take_memory(struct zoned *zoned, struct peer *peer, const char *id, struct err *e)
{
    return peer_make_blocking(peer, e) < 0
               ? -1
               : on_loop(zoned, loop_take_memory, (&(struct visit){zoned, peer, id, false}), e);
}

int migration_decide(struct zoned *zoned, const char *id, struct err *e)
{
    struct uuid uuid;
    if (!uuid_read(id, &uuid))
        return err_set(e, EINVAL, "\"%.60s\" is not a migration's id", id);
    struct uuid_text exact = uuid_format(&uuid);
    struct arrival *arrival = NULL;
    LIST_FOREACH (arrival, &zoned->migration.arrivals, siblings) {
        if (arrival->has_arrived || !text_equal(arrival->offer->id, exact.text))
            continue;
        arrival->is_called_off = true;
        if (arrival->zone)
            zone_stop(arrival->zone, "its migration was called off");
    }
    return records_find_arrival(zoned, exact.text, e);
}

static int loop_decide(void *context, struct err *e)
{
    struct visit *visit = context;
    int verdict = migration_decide(visit->zoned, visit->id, e);
    visit->has_arrived = verdict > 0;
    return verdict;
}

int arrival_answer_inquiry(struct zoned *zoned, struct peer *peer, const char *id, struct err *e)
{
    struct visit visit = {zoned, peer, id, false};
    return on_loop(zoned, loop_decide, &visit, e) < 0 ? -1
                                                      : send_outcome(zoned, peer, visit.has_arrived, "", e);
}
