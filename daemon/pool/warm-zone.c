/* A warm zone's way from its record to ready, and on to the start that takes it. */
#include "daemon/job.h"
#include "daemon/life.h"
#include "daemon/network/network.h"
#include "daemon/pool/internal.h"
#include "daemon/records.h"
#include "daemon/resources/resources.h"
#include "lib/fingerprint.h"
#include "lib/message.h"
#include "lib/text.h"

enum { CONNECTION_LOOK_MS = 250 };
#define RESERVATION_NS (30 * NS_PER_S)

uint64_t warm_zone_recipe(const struct zoned *zoned)
{
    const struct settings *settings = zoned->settings;
    scoped_free char *text = xasprintf(
        "%ju %ju %ju %ju %ju %s %s", (uintmax_t)settings->zones.cpus, (uintmax_t)settings->zones.first_uid,
        (uintmax_t)settings->zones.log_size, (uintmax_t)settings->resources.pluggable_cpus,
        (uintmax_t)settings->heartbeat.interval, settings->zones.mode, kernel_command_line);
    uint64_t recipe = fingerprint_add(FINGERPRINT_START, text, strlen(text));
    return fingerprint_add(recipe, zoned->initrd, zoned->initrd_size) ?: 1;
}

static int make_ready(struct zone *zone, struct err *e)
{
    struct xen *xen = zone->zoned->xen;
    if (xen_pause_domain(xen, zone->info->domain, e) < 0 ||
        xen_schedule_domain(xen, zone->info->domain, XEN_USUAL_WEIGHT, 0, e) < 0)
        return -1;
    zone->warmth.is_ready = true;
    zone->warmth.recipe = zone->zoned->pool.recipe;
    timer_cancel(&zone->deadline);
    pool_review_soon(zone->zoned);
    return records_save_warm_zone(zone, e);
}

void warm_zone_hold(struct zone *zone, bool is_held)
{
    if (is_held == zone->warmth.is_held || zone->warmth.is_ready || !zone_has_domain(zone))
        return;
    zone->warmth.is_held = is_held;
    if (is_held)
        timer_cancel(&zone->deadline);
    else
        zone_set_deadline(zone);
    struct err e;
    if ((is_held ? xen_pause_domain : xen_unpause_domain)(zone->zoned->xen, zone->info->domain, &e) < 0)
        zone_fail(zone, &e);
    zone_changed(zone);
}

void pool_advance(struct zone *zone)
{
    if (zone->warmth.is_held)
        return;
    network_offer_card(zone);
    if (zone->warmth.is_ready || zone->working || zone->pause || !zone->has_card || !zone_has_booted(zone))
        return;
    struct err e;
    if (!xen_are_devices_connected(zone->zoned->xen, zone->info->domain, DISK_COUNT))
        zone_pause_for(zone, CONNECTION_LOOK_MS);
    else if (make_ready(zone, &e) < 0)
        zone_fail(zone, &e);
}

/* A job reads the zone's description, which a claim replaces. */
static bool would_do(const struct zone *zone, const Hedge__V1__Zone *wanted)
{
    return is_in_stock(zone) && zone->has_card && zone_has_booted(zone) && !zone->working &&
           wanted->network && !wanted->n_devices && text_equal(zone->info->kernel_id, wanted->kernel_id) &&
           zone->info->mode == wanted->mode && zone->info->possible_cpus >= wanted->possible_cpus;
}

static bool is_on_the_node(const Hedge__V1__Zone *info, const Hedge__V1__Zone *wanted)
{
    return info->n_numa_node == wanted->n_numa_node &&
           (!info->n_numa_node || info->numa_node[0] == wanted->numa_node[0]);
}

/* The oldest is the likeliest to be ready. */
struct zone *pool_find(struct zoned *zoned, const Hedge__V1__Zone *wanted)
{
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        if (would_do(zone, wanted) &&
            (*wanted->id ? strcasecmp(zone->info->id, wanted->id) == 0
                         : !is_reserved(zone) && is_on_the_node(zone->info, wanted)))
            break;
    return zone;
}

void pool_reserve(struct zone *zone)
{
    zone->warmth.reserved_until = monotonic_ns() + RESERVATION_NS;
}

void pool_claim(struct zone *zone, const Hedge__V1__Zone *wanted)
{
    warm_zone_hold(zone, false);
    scoped_message Hedge__V1__Zone *was = zone->info;
    Hedge__V1__Zone info = *wanted;
    info.domain = was->domain;
    info.possible_cpus = was->possible_cpus;
    info.numa_node = was->numa_node, info.n_numa_node = was->n_numa_node;
    zone->info = message_copy(&info);
    zone->warmth = (struct warmth){.is_ready = zone->warmth.is_ready};
    zone->phase_began_at = monotonic_ns();
    timer_cancel(&zone->deadline);
    timer_cancel(&zone->pause);
    timer_cancel(&zone->client_grace);

    /* It is the newest zone now, in the list and among the records. */
    TAILQ_REMOVE(&zone->zoned->zones, zone, siblings);
    TAILQ_INSERT_TAIL(&zone->zoned->zones, zone, siblings);
    struct err e;
    if (records_delete_zone(zone, &e) < 0)
        zone_fail(zone, &e);
}

int pool_wake(struct zone *zone, struct err *e)
{
    struct xen *xen = zone->zoned->xen;
    bool was_ready = zone->warmth.is_ready;
    zone->warmth.is_ready = false;
    resources_built(zone);
    zone_end_phase(zone, "claim");
    return was_ready ? xen_unpause_domain(xen, zone->info->domain, e)
                     : xen_schedule_domain(xen, zone->info->domain, XEN_USUAL_WEIGHT, 0, e);
}
