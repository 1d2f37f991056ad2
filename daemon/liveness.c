#include "daemon/liveness.h"

#include <stdio.h>

#include "daemon/events.h"
#include "daemon/life.h"
#include "daemon/quarantine.h"
#include "daemon/silence.h"
#include "daemon/sleep/sleep.h"
#include "lib/log.h"
#include "lib/units.h"

enum {
    CHECK_INTERVAL_MS = 500,
    /* A new warden needs a moment to reach its zone, whatever the heartbeat's interval. */
    MARK_AFTER_LEAST_MS = 2000,
};

static void check_domain(struct zone *zone, const struct xen_domain *domain)
{
    if (!domain || domain->state == DOMAIN_DYING) {
        quarantine_lapse(zone);
        zone_stop(zone, "its domain was destroyed from outside Hedge");
    } else if (domain->state == DOMAIN_CRASHED || domain->state == DOMAIN_POWERED_OFF ||
               (domain->state == DOMAIN_SUSPENDED && !sleep_expects_suspension(zone))) {
        zone->wants_last_words = true;
        zone_stop(zone, domain->state == DOMAIN_CRASHED ? "its kernel crashed" : "its kernel shut down");
    }
}

static bool list_domains(struct zoned *zoned, struct xen_domains *domains)
{
    struct err e;
    if (xen_list_domains(zoned->xen, domains, &e) == 0)
        return true;
    log_error("%s", e.text);
    return false;
}

void liveness_check_domains(struct zoned *zoned)
{
    struct xen_domains domains;
    if (!list_domains(zoned, &domains))
        return;
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        if (zone_has_domain(zone) && zone->info->state < ZONE_STATE(STOPPING))
            check_domain(zone, xen_domains_find(&domains, &zone->uuid));
    free(domains.items);
}

static int on_domain_stopped(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    (void)source, (void)fd, (void)events;
    struct zoned *zoned = userdata;
    xen_clear_stops(zoned->xen);
    liveness_check_domains(zoned);
    return 0;
}

int liveness_start(struct zoned *zoned, struct err *e)
{
    int fd = xen_watch_stops(zoned->xen, e);
    if (fd < 0)
        return -1;
    int result = sd_event_add_io(zoned->loop, NULL, fd, EPOLLIN, on_domain_stopped, zoned);
    return result < 0 ? err_code(e, -result, "watch for stopped domains") : 0;
}

static bool is_silent(const struct zone *zone)
{
    return zone_is_live(zone) && zone->warden.link != LINK_STATE(UP) && !zone->info->quarantine &&
           !zone->info->sleep;
}

static void count_silence(struct zone *zone, const struct xen_domain *domain, uint64_t elapsed_ns)
{
    if (zone->last_cpu_ns)
        zone->silent_ns += silence_counted(domain, zone->last_cpu_ns, elapsed_ns);
    zone->last_cpu_ns = domain->cpu_ns;
    uint64_t mark_after_ns = MAX(zone->heartbeat_ms, MARK_AFTER_LEAST_MS) * NS_PER_MS;
    if (zone->info->state == ZONE_STATE(RUNNING) && zone->silent_ns >= mark_after_ns) {
        zone->info->state = ZONE_STATE(UNRESPONSIVE);
        zone->silent_ns = 0;
        events_emit_zone(zone, "zone.unresponsive", "it has stopped sending heartbeats");
        zone_changed(zone);
    }
}

static void update_alert(struct zoned *zoned)
{
    size_t running = 0, unresponsive = 0;
    const struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        running += zone_is_live(zone);
        unresponsive += zone->info->state == ZONE_STATE(UNRESPONSIVE) && !zone->info->quarantine;
    }
    bool widespread = silence_is_widespread(unresponsive, running, zoned->settings->heartbeat.alert_zones);
    if (widespread == zoned->alerting)
        return;
    zoned->alerting = widespread;
    char text[160];
    snprintf(text, sizeof text, "%zu of %zu zones are not answering%s", unresponsive, running,
             widespread ? ", which points to the node; none is removed while that lasts" : "");
    events_emit_node(zoned, widespread ? "alert" : "alert.clear", text);
}

static void on_check(void *owner)
{
    struct zoned *zoned = owner;
    /* If we were held up ourselves, so were the wardens, and that is not the zones' doing. */
    uint64_t now = monotonic_ns();
    uint64_t elapsed_ns = MIN(now - zoned->liveness_checked_at, 2 * CHECK_INTERVAL_MS * NS_PER_MS);
    zoned->liveness_checked_at = now;

    struct xen_domains domains = {0};
    list_domains(zoned, &domains);
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        const struct xen_domain *domain = is_silent(zone) ? xen_domains_find(&domains, &zone->uuid) : NULL;
        if (domain)
            count_silence(zone, domain, elapsed_ns);
    }
    free(domains.items);
    update_alert(zoned);

    uint64_t deadline_ms = zoned->settings->heartbeat.deadline;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        if (is_silent(zone))
            timer_set(&zoned->liveness_timer, zoned->loop, CHECK_INTERVAL_MS, on_check, zoned);
        if (zone->info->state != ZONE_STATE(UNRESPONSIVE) || zone->info->quarantine)
            continue;
        if (zoned->alerting) {
            zone->silent_ns = 0;
        } else if (zone->silent_ns >= deadline_ms * NS_PER_MS) {
            zone->wants_last_words = true;
            zone_stop(zone, "it was unresponsive for %g s (heartbeat.deadline)", (double)deadline_ms / 1000);
        }
    }
}

void liveness_link_changed(struct zone *zone)
{
    struct zoned *zoned = zone->zoned;
    if (is_silent(zone)) {
        if (!zoned->liveness_timer)
            timer_set(&zoned->liveness_timer, zoned->loop, CHECK_INTERVAL_MS, on_check, zoned);
        return;
    }
    zone->silent_ns = zone->last_cpu_ns = 0;
    if (zone->info->state == ZONE_STATE(UNRESPONSIVE) && zone->warden.link == LINK_STATE(UP)) {
        zone->info->state = ZONE_STATE(RUNNING);
        events_emit_zone(zone, "zone.responsive", "");
    }
}
