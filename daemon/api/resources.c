/* Resize and Status. */
#include "daemon/resources/resources.h"

#include "daemon/api/api.h"
#include "daemon/kernels.h"
#include "daemon/lookup.h"
#include "daemon/quarantine.h"

/* A kernel that is not elastic gets its memory first, which has a deadline of its own. */
enum { ANSWER_TIMEOUT_MS = 30000 };

struct resizing {
    struct rpc_call *call;
    struct zone *zone;
    struct watch watch;
    struct timer *deadline;
};

static void resizing_free(struct resizing *resizing)
{
    timer_cancel(&resizing->deadline);
    zone_unwatch(resizing->zone, &resizing->watch);
    free(resizing);
}

static void on_changed(void *owner)
{
    struct resizing *resizing = owner;
    const struct zone *zone = resizing->zone;
    if (!zone_is_live(zone))
        rpc_refuse(resizing->call, ESRCH, "zone %s has stopped%s%s", zone->info->name,
                   *zone->info->reason ? ": " : "", zone->info->reason);
    else if (!resources_are_settled(zone))
        return;
    else if (zone->resources.refusal.code)
        rpc_finish(resizing->call, &zone->resources.refusal);
    else
        rpc_reply(resizing->call, zone->info);
    resizing_free(resizing);
}

static void on_deadline(void *owner)
{
    struct resizing *resizing = owner;
    const struct zone *zone = resizing->zone;
    if (zone->resources.grows_until) {
        timer_set(&resizing->deadline, zone->zoned->loop, ANSWER_TIMEOUT_MS, on_deadline, resizing);
        return;
    }
    rpc_refuse(resizing->call, ETIMEDOUT, "zone %s does not answer; its new size holds all the same",
               zone->info->name);
    resizing_free(resizing);
}

void api_resize(struct rpc_call *call, const void *message, void *service)
{
    const Hedge__V1__ResizeRequest *request = message;
    struct err e;
    struct zone *zone = lookup_whole_zone(service, request->zone, &e);
    /* One that does not answer can still be cut down. */
    if (!zone || quarantine_check(zone, &e) < 0 ||
        (!zone_is_live(zone) && zone_check_running(zone, &e) < 0) ||
        resources_resize(zone, request, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    struct resizing *resizing = xcalloc(1, sizeof *resizing);
    *resizing = (struct resizing){.call = call, .zone = zone};
    zone_watch(zone, &resizing->watch, on_changed, resizing);
    timer_set(&resizing->deadline, zone->zoned->loop, ANSWER_TIMEOUT_MS, on_deadline, resizing);
}

void api_status(struct rpc_call *call, const void *request, void *service)
{
    (void)request;
    struct zoned *zoned = service;
    struct memory_account account;
    struct err e;
    if (resources_account(zoned, &account, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    struct xen_version version = xen_version(zoned->xen);
    cpu_set_t pinned = resources_pinned_cpus(zoned);
    scoped_free char *pinned_list = cpu_list_format(&pinned);
    Hedge__V1__NodeStatus status = HEDGE__V1__NODE_STATUS__INIT;
    status.xen_version = version.text;
    status.exclusive_pinning = zoned->resources.has_claims;
    status.cpus = (uint32_t)CPU_COUNT(&zoned->resources.topology.online);
    status.root_zone_cpus = account.root_zone_cpus;
    status.pinned_cpus = pinned_list;
    status.numa_nodes = zoned->resources.topology.node_count;
    status.memory_bytes = account.machine;
    status.root_zone_memory_bytes = account.root_zone;
    status.zone_memory_bytes = account.for_zones;
    status.held_memory_bytes = account.held;
    status.requested_memory_bytes = account.requested;
    status.drained = zoned->is_drained;
    scoped_free char **superseded = status.superseded_kernel_zones = xcalloc(ZONES_MAX, sizeof(char *));
    scoped_free char **revoked = status.revoked_kernel_zones = xcalloc(ZONES_MAX, sizeof(char *));
    const struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        status.stuck_zones += zone->stuck.code != 0;
        if (!zone_is_live(zone))
            continue;
        status.running_zones++;
        if (kernel_is_superseded(zone))
            superseded[status.n_superseded_kernel_zones++] = zone->info->name;
        if (kernel_is_revoked(zone))
            revoked[status.n_revoked_kernel_zones++] = zone->info->name;
    }
    rpc_reply(call, &status);
}
