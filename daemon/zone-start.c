/* A zone's way from its record to running. */
#include <sys/random.h>

#include "daemon/events.h"
#include "daemon/job.h"
#include "daemon/life.h"
#include "daemon/liveness.h"
#include "daemon/network/network.h"
#include "daemon/pool/pool.h"
#include "daemon/process.h"
#include "daemon/records.h"
#include "daemon/resources/resources.h"
#include "daemon/restart.h"
#include "daemon/warden-link.h"
#include "lib/endpoint.h"
#include "lib/message.h"
#include "lib/tally.h"
#include "lib/text.h"
#include "lib/units.h"

enum { ENTROPY_BYTES = 64 };

static void on_built(struct job *job, const struct err *failure)
{
    struct zone *zone = job->zone;
    if (failure) {
        zone_fail(zone, failure);
        return;
    }
    zone->info->domain = job->built.id;
    zone->console_port = job->built.console_port;
    zone_end_phase(zone, "build");
    resources_built(zone);
    /* It may have crashed before we knew it as this zone's. */
    liveness_check_domains(zone->zoned);
    struct err e;
    if (warden_prepare(zone, &e) < 0)
        zone_fail(zone, &e);
}

static void on_disks_created(struct job *job, const struct err *failure)
{
    job->zone->has_disks = true;
    job->zone->addons_extent = job->extents[DISK_IMAGES];
    if (failure)
        zone_fail(job->zone, failure);
}

static void on_configure_lost(void *owner)
{
    struct zone *zone = owner;
    connection_close(&zone->configure_call);
    zone_pause_for(zone, CALL_RETRY_MS);
}

static void on_configured(void *owner, const void *message)
{
    struct zone *zone = owner;
    const Hedge__Idm__FromZone *answer = warden_answer(message);
    zone->configured = true;
    if (answer->kind_case == FROM_ZONE(FAILURE))
        zone_stop(zone, "it could not be set up: %s", answer->failure->text);
    connection_close(&zone->configure_call);
    zone_changed(zone);
}

void zone_configure(struct zone *zone, bool counter_has_changed)
{
    static const struct connection_observer observer = {.received = on_configured, .lost = on_configure_lost};
    uint8_t entropy[ENTROPY_BYTES];
    if (getrandom(entropy, sizeof entropy, 0) != sizeof entropy)
        abort();
    Hedge__Idm__Extent addons = extent_for_zone(zone->addons_extent);
    Hedge__Idm__Configure request = HEDGE__IDM__CONFIGURE__INIT;
    scoped_free char *resolver = network_resolver_text(zone), *hosts = network_hosts_text(zone);
    request.hostname = zone->info->hostname;
    request.resolver = message_bytes(resolver);
    request.hosts = message_bytes(hosts);
    uint32_t ports[ENDPOINTS_MAX];
    request.n_listening_ports = network_list_listening_ports(zone, ports), request.listening_ports = ports;
    request.sysctls = zone->info->sysctls, request.n_sysctls = zone->info->n_sysctls;
    request.user_namespace = zone->info->user_namespace;
    request.size = resources_first_size(zone);
    request.entropy = (ProtobufCBinaryData){sizeof entropy, entropy};
    request.realtime_ns = realtime_ns();
    request.counter_has_changed = counter_has_changed;
    request.pci_devices = (uint32_t)zone->info->n_devices;
    request.skips_settling = zone->info->is_driver && !zone->info->serves_gpu;
    request.has_gpu_share = zone->info->gpu_share != NULL;
    request.heartbeat_ms = zone->heartbeat_ms;
    request.kernel_addons = addons.size ? &addons : NULL;
    struct err ignored; /* a lost warden is restarted, which brings us here again */
    zone->configure_call =
        warden_call(zone, to_zone(CONFIGURE, .configure = &request), &observer, zone, &ignored);
}

static void advance_boot(struct zone *zone)
{
    if (!zone->working && !zone_has_domain(zone) && !zone->zoned->pool.is_yielding)
        job_start(zone, NULL, job_build_domain, on_built);
    else if (!zone->working && zone_has_domain(zone) && !zone->has_disks)
        job_start(zone, NULL, job_create_disks, on_disks_created);
    if (zone->warmth.is_warm) {
        pool_advance(zone);
        return;
    }
    bool has_network = network_advance(zone);
    if (zone->info->state != ZONE_STATE(STARTING) || !zone_has_booted(zone))
        return;
    if (zone->info->n_start_phases == 1)
        zone_end_phase(zone, "boot");
    if (!has_network || zone->configured || zone->configure_call || zone->pause)
        return;
    if (zone->info->network && zone->info->n_start_phases == 2)
        zone_end_phase(zone, "network");
    zone_configure(zone, false);
}

static void tally_start(const Hedge__V1__Zone *info)
{
    uint64_t total_ns = 0;
    for (size_t i = 0; i < info->n_start_phases; i++) {
        tally_add("phase", info->start_phases[i]->name, "", info->start_phases[i]->duration_ns);
        total_ns += info->start_phases[i]->duration_ns;
    }
    tally_add("start", text_equal(info->start_phases[0]->name, "claim") ? "warm" : "cold", "", total_ns);
}

static void mark_running(struct zone *zone, const char *last_phase)
{
    zone_end_phase(zone, last_phase);
    tally_start(zone->info);
    timer_cancel(&zone->deadline);
    zone->info->state = ZONE_STATE(RUNNING);
    if (zone->info->dialling)
        network_note_new_rules(zone);
    records_note_zone(zone);
    zone->restart.has_run = true;
    restart_make_durable(zone);
    events_emit_zone(zone, "zone.start", "");
    liveness_link_changed(zone);
}

void zone_advance_start(struct zone *zone)
{
    advance_boot(zone);
    if (zone->info->state == ZONE_STATE(STARTING) && zone->info->kept_open && zone->configured)
        mark_running(zone, "configure");
}

void zone_container_started(struct zone *zone)
{
    /* The answer to `configure` may yet be lost, and a running zone is not asked again. */
    zone->configured = true;
    if (zone->info->state == ZONE_STATE(STARTING))
        mark_running(zone, "container");
    resources_advance(zone);
}

const char *zone_boot_obstacle(const struct zone *zone)
{
    if (!zone_has_domain(zone))
        return "its domain is still being built";
    if (!zone->has_disks)
        return "its disks are still being made";
    switch (zone->warden.progress) {
    case PROGRESS(WATCHED):
        return "zone-init has not announced its rings";
    case PROGRESS(RINGS_ANNOUNCED):
        return "zone-init has announced its rings, but sent no hello";
    default:
        return "its warden has not reported";
    }
}

static void on_deadline(void *owner)
{
    struct zone *zone = owner;
    const char *missed = !zone_has_booted(zone)   ? "boot"
                         : zone_takes_calls(zone) ? "take its settings"
                                                  : "get its network";
    struct err e;
    err_record(&e, ETIMEDOUT, "it did not %s within %g s (zones.start_timeout)", missed,
               (double)zone->zoned->settings->zones.start_timeout / 1000);
    if (!zone_has_booted(zone))
        err_record(&e, e.code, "%s: %s", e.text, zone_boot_obstacle(zone));
    zone->wants_last_words = true;
    zone_fail(zone, &e);
}

void zone_set_deadline(struct zone *zone)
{
    timer_set(&zone->deadline, zone->zoned->loop, zone->zoned->settings->zones.start_timeout, on_deadline,
              zone);
}
