/* One pod takes another's zone over: the target claims it, and a source that has granted that migrates it. */
#include "daemon/create.h"
#include "daemon/lookup.h"
#include "daemon/migration/internal.h"
#include "daemon/records.h"
#include "daemon/resources/resources.h"
#include "daemon/sleep/sleep.h"
#include "daemon/volume/volumes.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/mount-table.h"
#include "lib/units.h"
#include "lib/zone-network.h"

#define GRANT_LASTS_NS (600 * NS_PER_S)

struct takeover {
    LIST_ENTRY(takeover) siblings;
    struct zoned *zoned;
    Hedge__V1__CreateRequest *request; /* whose id is the token */
    takeover_ended *ended;
    void *owner;
    struct peer peer;
    bool is_cancelled;
    struct zone *zone;
    struct watch watch;
};

/* kubelet names a claim's device only to a container, long after the new pod's zone has to run. */
static int check_no_block_device(const struct zone *zone, struct err *e)
{
    const struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        if (volume->info->kind == VOLUME_KIND(DEVICE) &&
            path_below(volume->info->source, zone->zoned->settings->kubernetes.kubelet_directory))
            return err_set(e, ENOTSUP,
                           "no other pod can take zone %s over, since it has the raw block volume %.300s",
                           zone->info->name, volume->info->source);
    return 0;
}

int migration_grant(struct zone *zone, const char *node, const char *pod, struct err *e)
{
    const struct peer_settings *peer = peer_find(zone->zoned->settings, node, e);
    if (!peer || sleep_check(zone, e) < 0)
        return -1;
    if (!*zone_pod_name(zone))
        return err_set(e, EINVAL, "zone %s is not a pod's, and moves without --pod", zone->info->name);
    if (!pod_name_is_valid(pod))
        return err_set(e, EINVAL, "\"%.100s\" is not the name of a pod in the same namespace", pod);
    if (check_no_block_device(zone, e) < 0)
        return -1;
    Hedge__V1__Granted grant = HEDGE__V1__GRANTED__INIT;
    grant.node = peer->name, grant.pod = (char *)pod, grant.expires_at = realtime_ns() + GRANT_LASTS_NS;
    message_free(zone->info->grant);
    zone->info->grant = message_copy(&grant);
    return records_save_zone(zone, e);
}

struct claiming {
    struct zoned *zoned;
    const char *node;
    const Hedge__Migration__Claim *claim;
    struct zone *zone;
    struct watch watch;
};

static int use_grant(struct claiming *claiming, struct err *e)
{
    const Hedge__Migration__Claim *claim = claiming->claim;
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &claiming->zoned->zones, siblings)
        if (zone_is_live(zone) && *claim->old_pod && text_equal(zone_pod_name(zone), claim->old_pod) &&
            text_equal(zone_pod_namespace(zone), claim->pod_namespace))
            break;
    if (!zone)
        return err_set(e, ENOENT, "no pod %.100s/%.100s runs here", claim->pod_namespace, claim->old_pod);
    const Hedge__V1__Granted *grant = zone->info->grant;
    if (!grant || !text_equal(grant->node, claiming->node) || !text_equal(grant->pod, claim->new_pod) ||
        grant->expires_at < realtime_ns())
        return err_set(
            e, EPERM,
            "pod %.100s has no grant for this pod: run \"zonectl migrate --to %s --pod %.100s %s\" there",
            claim->old_pod, claiming->node, claim->new_pod, zone->info->name);
    if (!uuid_read(claim->token, &(struct uuid){0}))
        return err_set(e, EBADMSG, "the claim makes no sense");
    /* The migration's record has none. */
    scoped_message Hedge__V1__Granted *spent = pointer_take(zone->info->grant);
    if (migration_begin(zone, claiming->node, claim->token, 0, e) < 0) {
        zone->info->grant = pointer_take(spent);
        return -1;
    }
    zone_watch(claiming->zone = zone, &claiming->watch, NULL, NULL);
    return 0;
}

/* The claimant has its own record of what has arrived, so it needs no word on a zone in doubt. */
static int loop_hand_over(void *context, struct err *e)
{
    struct claiming *claiming = context;
    if (!claiming->zone && use_grant(claiming, e) < 0)
        return -1;
    struct zone *zone = claiming->zone;
    int outcome = *zone->info->moved_to         ? 1
                  : migration_is_in_doubt(zone) ? migration_check_none(zone, e)
                                                : migration_outcome(zone, e);
    if (outcome)
        zone_unwatch(zone, &claiming->watch);
    return outcome;
}

int takeover_serve_claim(struct zoned *zoned, struct peer *peer, const Hedge__Migration__Claim *claim,
                         struct err *e)
{
    struct claiming claiming = {zoned, peer->name, .claim = claim};
    return on_loop_until(zoned, loop_hand_over, &claiming, "the migration", 0, e) < 0
               ? -1
               : peer_send(peer, to_peer(DONE, .done = NO_CONTENT), e);
}

static bool is_same_pod(const struct zone *zone, const Hedge__V1__Network *network)
{
    const char *one = cni_argument(zone->info->network, "K8S_POD_UID"),
               *other = cni_argument(network, "K8S_POD_UID");
    return one && other && text_equal(one, other);
}

int migration_check_pod(const struct zoned *zoned, const Hedge__V1__Network *network, struct err *e)
{
    const struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        if (*zone->info->moved_to && is_same_pod(zone, network))
            return err_set(e, ESRCH, "this pod has ended, since a pod on %s has taken it over: delete it",
                           zone->info->moved_to);
        if (migration_is_in_doubt(zone) && is_same_pod(zone, network))
            return migration_check_none(zone, e);
    }
    return 0;
}

const Hedge__V1__CreateRequest *takeover_find(const struct zoned *zoned, const char *token)
{
    const struct takeover *takeover = NULL;
    LIST_FOREACH (takeover, &zoned->migration.takeovers, siblings)
        if (text_equal(takeover->request->id, token) && !takeover->is_cancelled)
            return takeover->request;
    return NULL;
}

/* Of the peers that fail, one that has the pod is the one to quote. */
static int claim(void *context, struct err *e)
{
    struct takeover *takeover = context;
    const struct settings *settings = takeover->zoned->settings;
    const Hedge__V1__CreateRequest *request = takeover->request;
    Hedge__Migration__Claim wanted = HEDGE__MIGRATION__CLAIM__INIT;
    wanted.token = request->id, wanted.old_pod = request->migrate_from;
    wanted.pod_namespace = cni_argument(request->network, "K8S_POD_NAMESPACE");
    wanted.new_pod = cni_argument(request->network, "K8S_POD_NAME");
    err_record(e, ENOENT, "none of migration.peers in hedge.yaml runs it");
    for (size_t i = 0; i < settings->migration.peer_count; i++) {
        struct err failure;
        bool is_reached =
            peer_dial(&takeover->peer, takeover->zoned, settings->migration.peers[i].name, &failure) == 0;
        scoped_message Hedge__Migration__Message *done =
            is_reached ? peer_ask(&takeover->peer, to_peer(CLAIM, .claim = &wanted), SAID(DONE), &failure)
                       : NULL;
        peer_close(&takeover->peer);
        takeover->peer.has_refused = false;
        if (done)
            return 0;
        if (failure.code != ENOENT)
            *e = failure;
        if (is_reached && failure.code != ENOENT)
            break;
    }
    return -1;
}

static struct zone *find_arrived(struct zoned *zoned, const Hedge__V1__Network *network)
{
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        if (zone->info->taken_over_at && zone_is_live(zone) && !zone->info->migration &&
            is_same_pod(zone, network))
            break;
    return zone;
}

bool takeover_is_due(struct zoned *zoned, const Hedge__V1__CreateRequest *request)
{
    scoped_free char *pod = xasprintf("pod %s", cni_argument(request->network, "K8S_POD_UID") ?: "");
    return find_arrived(zoned, request->network) || records_find_arrival(zoned, pod, &(struct err){0}) <= 0;
}

static void end(struct takeover *takeover, const struct err *failure)
{
    takeover->ended(takeover->owner, failure ? NULL : takeover->zone, failure);
    if (takeover->zone)
        zone_unwatch(takeover->zone, &takeover->watch);
    message_free(takeover->request);
    free(takeover);
}

static void take_size(struct zone *zone, const Hedge__V1__CreateRequest *pod)
{
    Hedge__V1__ResizeRequest size = HEDGE__V1__RESIZE_REQUEST__INIT;
    size.memory_bytes = pod->memory_bytes, size.cpu_millis = pod->cpu_millis, size.terms = pod->terms;
    struct err e;
    if (resources_resize(zone, &size, &e) < 0)
        log_warning("zone %s keeps the size of the pod that it was: %s", zone->info->name, e.text);
}

static void on_zone_changed(void *owner)
{
    struct takeover *takeover = owner;
    struct zone *zone = takeover->zone;
    struct err e;
    if (!zone_is_live(zone)) {
        err_record(&e, EIO, "the zone has arrived, but stopped: %s", zone->info->reason);
        end(takeover, &e);
    } else if (zone->info->sleep) {
        if (!zone->sleep.is_to_wake)
            sleep_wake(zone);
    } else {
        take_size(zone, takeover->request);
        end(takeover, NULL);
    }
}

/* What counts is what has arrived, whatever the source has said. */
static void on_claimed(void *owner, const struct err *failure)
{
    struct takeover *takeover = owner;
    struct err e = failure ? *failure : (struct err){EIO, "its zone has not stayed"};
    LIST_REMOVE(takeover, siblings);
    if ((takeover->zone = find_arrived(takeover->zoned, takeover->request->network))) {
        zone_watch(takeover->zone, &takeover->watch, on_zone_changed, takeover);
        zone_changed(takeover->zone);
        return;
    }
    err_prepend(&e, "take over pod %s", takeover->request->migrate_from);
    end(takeover, &e);
}

static int check_request(struct zoned *zoned, const Hedge__V1__CreateRequest *request, struct err *e)
{
    if (!zoned->migration.listener)
        return err_set(e, ENOTSUP, "this node takes no zone over, since hedge.yaml has no migration.listen");
    if (!uuid_read(request->id, &(struct uuid){0}) || !*request->name ||
        !cni_argument(request->network, "K8S_POD_NAME") ||
        !cni_argument(request->network, "K8S_POD_NAMESPACE") ||
        !cni_argument(request->network, "K8S_POD_UID"))
        return err_set(e, EINVAL, "only a pod with an id and a name can take a zone over");
    return create_check_request(zoned, request, e);
}

struct takeover *takeover_begin(struct zoned *zoned, const Hedge__V1__CreateRequest *request,
                                takeover_ended *ended, void *owner, struct err *e)
{
    bool is_repeated = find_arrived(zoned, request->network) != NULL;
    if (!is_repeated && check_request(zoned, request, e) < 0)
        return NULL;
    struct takeover *takeover = xcalloc(1, sizeof *takeover);
    *takeover = (struct takeover){
        .zoned = zoned, .request = message_copy(request), .ended = ended, .owner = owner, .peer = PEER_INIT};
    LIST_INSERT_HEAD(&zoned->migration.takeovers, takeover, siblings);
    if (is_repeated)
        on_claimed(takeover, NULL);
    else
        mailbox_run(zoned->mailbox, claim, on_claimed, takeover);
    return takeover;
}

void takeover_cancel(struct takeover *takeover)
{
    takeover->is_cancelled = true;
    peer_cut(&takeover->peer);
}
