/* Carries out the memory plan. It looks at Xen only when a zone asks, or while something is unsettled. */
#include <stdio.h>

#include "daemon/events.h"
#include "daemon/life.h"
#include "daemon/pool/pool.h"
#include "daemon/resources/internal.h"
#include "daemon/resources/memory-plan.h"
#include "lib/log.h"
#include "lib/units.h"
#include "lib/zone-limits.h"

enum { LOOK_INTERVAL_MS = 500 };
#define GIVE_BACK_INTERVAL_NS (5 * NS_PER_S)
#define FORCE_AFTER_NS (5 * NS_PER_S)
#define PLUG_STEP (128 * MIB)

uint64_t memory_request_of(const struct zone *zone, uint64_t more)
{
    const Hedge__V1__Zone *info = zone->info;
    if (info->state >= ZONE_STATE(STOPPING) || zone->warmth.is_warm)
        return 0;
    if (!info->elastic)
        return info->memory_bytes;
    uint64_t sum = MIN(more, info->memory_bytes);
    sum += info->terms ? MIN(info->terms->memory_request_bytes, info->memory_bytes) : 0;
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        if (!container_has_exited(container))
            sum += MIN(container->info->memory_request_bytes, info->memory_bytes);
    return MIN(MAX(sum, ZONE_MEMORY_LEAST), info->memory_bytes);
}

static uint64_t memory_on_its_way(const Hedge__V1__Zone *info)
{
    if (info->sleep && info->sleep->phase == SLEEP_PHASE(WAKING))
        return info->sleep->memory_bytes;
    return info->state == ZONE_STATE(STARTING) ? resources_boot_memory(info) : 0;
}

static struct holder describe(const struct zone *zone, const struct xen_domain *domain, uint64_t now)
{
    const struct zone_resources *resources = &zone->resources;
    struct holder holder = {.held = domain ? domain->memory : 0, .request = memory_request_of(zone, 0)};
    if (!is_managed(zone)) {
        holder.is_fixed = true;
        holder.limit = holder.ceiling = holder.allowance = MAX(memory_on_its_way(zone->info), holder.held);
        return holder;
    }
    /* It is kept as it is, and could not shrink while it is paused. */
    if (zone->info->quarantine || resources->holds_still) {
        holder.is_fixed = true;
        holder.limit = holder.ceiling = holder.allowance = MAX(holder.held, resources->allowance);
        return holder;
    }
    holder.is_fixed = !zone->info->elastic;
    holder.limit = zone->info->memory_bytes;
    holder.allowance = holder.is_fixed ? holder.limit : resources->allowance;
    /* Pressure cannot take what its kernel is unable to give back. */
    uint64_t kept = ZONE_MEMORY_LEAST + resources->most_held / MEMORY_KEPT_ONE_IN / MIB * MIB;
    holder.request = MAX(holder.request, MIN(kept, holder.limit));
    holder.ceiling = MAX(resources->ceiling, holder.request > resources->last_request ? holder.request : 0);
    holder.wants = now < resources->wants_until;
    holder.waits = now < resources->waits_until;
    return holder;
}

static uint64_t shrink_deadline_ns(const struct zone *zone)
{
    return zone->zoned->settings->resources.shrink_deadline * NS_PER_MS;
}

/* Stock Linux stalls if it is to plug much more than it has, so it is led up a step at a time. */
static uint64_t fixed_target(struct zone *zone, const struct holder *holder, uint64_t now)
{
    struct zone_resources *resources = &zone->resources;
    if (holder->held + MIB >= holder->limit || now >= resources->grows_until)
        resources->grows_until = 0;
    return resources->grows_until ? MIN(holder->held + PLUG_STEP, holder->limit) : holder->limit;
}

static void allow(struct zone *zone, const struct holder *holder, uint64_t now)
{
    struct zone_resources *resources = &zone->resources;
    if (holder->allowance == resources->allowance && !resources->grows_until &&
        !resources->is_allowance_in_doubt)
        return;
    resources->is_allowance_in_doubt = false;
    uint64_t target = holder->is_fixed ? fixed_target(zone, holder, now) : holder->allowance;
    struct err e;
    if (xen_allow_memory(zone->zoned->xen, zone->info->domain, holder->allowance, target, &e) == 0)
        resources->allowance = holder->allowance;
    else if (e.code != ESRCH)
        zone_stop(zone, "its memory could not be limited: %s", e.text);
    if (holder->is_fixed)
        zone_changed(zone);
}

/* A large zone takes long to shrink, so each step of real progress earns it the deadline again. */
static void enforce(struct zone *zone, const struct holder *holder, uint64_t now)
{
    struct zone_resources *resources = &zone->resources;
    if (holder->held <= holder->ceiling + MIB) {
        resources->over_since = 0;
    } else if (!resources->over_since || holder->held + PLUG_STEP <= resources->held_when_over) {
        resources->over_since = now;
        resources->held_when_over = holder->held;
    } else if (now - resources->over_since >= shrink_deadline_ns(zone)) {
        zone_stop(zone, "it still held %s, %g s after %s %s (resources.shrink_deadline)",
                  size_format(holder->held).text, (double)shrink_deadline_ns(zone) / (double)NS_PER_S,
                  holder->ceiling < holder->limit ? "the node's shortage cut it to" : "its limit became",
                  size_format(holder->ceiling).text);
    }
}

static void carry_out(struct zone *zone, const struct holder *holder, uint64_t now)
{
    struct zone_resources *resources = &zone->resources;
    allow(zone, holder, now);
    if (!holder->wants)
        resources->wants_until = resources->waits_until = 0;
    if (holder->ceiling < MIN(resources->ceiling, holder->limit)) {
        char text[160];
        snprintf(text, sizeof text, "the node is out of memory: it is held to %s, with a request of %s",
                 size_format(holder->ceiling).text, size_format(holder->request).text);
        events_emit_zone(zone, "zone.pressure", text);
    }
    bool gives_back = holder->give_back && now - resources->gave_back_at >= GIVE_BACK_INTERVAL_NS;
    if (gives_back) {
        resources->give_back = true;
        resources->gave_back_at = now;
    }
    if (gives_back || holder->ceiling != resources->ceiling)
        zone_changed(zone);
    resources->ceiling = holder->ceiling;
    resources->last_request = holder->request;
    resources->most_held = MAX(resources->most_held, holder->held);
    enforce(zone, holder, now);
}

static void on_timer(void *owner)
{
    memory_rebalance(owner);
}

static void carry_out_all(struct zoned *zoned, const struct memory_plan *plan, uint64_t now)
{
    struct node_resources *node = &zoned->resources;
    bool is_unsettled = plan->is_short;
    const struct holder *holder = plan->holders;
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        if (zone->info->quarantine || zone->resources.holds_still) {
            zone->resources.over_since = 0;
        } else if (is_managed(zone)) {
            carry_out(zone, holder, now);
            is_unsettled |=
                holder->ceiling < holder->limit || zone->resources.over_since || zone->resources.grows_until;
        }
        holder++;
    }
    if (plan->is_short)
        pool_yield(zoned);
    node->starved_since = plan->is_any_starved ? node->starved_since ?: now : 0;
    if (is_unsettled && !node->memory_timer)
        timer_set(&node->memory_timer, zoned->loop, LOOK_INTERVAL_MS, on_timer, zoned);
}

static int rebalance(struct zoned *zoned, struct memory_plan *plan, struct err *e)
{
    /* In this order, memory that a zone takes between the two calls counts twice, rather than never. */
    struct xen_domains domains;
    struct xen_host host;
    if (xen_list_domains(zoned->xen, &domains, e) < 0)
        return -1;
    scoped_free struct xen_domain *listed = domains.items;
    if (xen_host_info(zoned->xen, &host, e) < 0)
        return -1;
    uint64_t now = monotonic_ns(), starved_since = zoned->resources.starved_since;
    scoped_free struct holder *holders = NULL;
    const struct zone *zone = NULL;
    plan->free = host.free_memory;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        holders = xreallocarray(holders, plan->count + 1, sizeof *holders);
        bool has_stopped = zone->info->state == ZONE_STATE(STOPPED);
        holders[plan->count++] =
            describe(zone, has_stopped ? NULL : xen_domains_find(&domains, &zone->uuid), now);
        /* It is on its way, and no domain is built until it has come. */
        if (plan->newcomer && zoned->pool.is_yielding && zone->warmth.is_warm &&
            zone->info->state == ZONE_STATE(STOPPING))
            plan->free += holders[plan->count - 1].held;
    }
    plan->holders = holders;
    plan->may_force = starved_since && now - starved_since >= FORCE_AFTER_NS;
    memory_plan_make(plan);
    carry_out_all(zoned, plan, now);
    plan->holders = NULL;
    return 0;
}

void memory_rebalance(struct zoned *zoned)
{
    struct err e;
    if (rebalance(zoned, &(struct memory_plan){0}, &e) < 0)
        log_error("share out the node's memory: %s", e.text);
}

void memory_rebalance_soon(struct zoned *zoned)
{
    timer_set(&zoned->resources.memory_timer, zoned->loop, 0, on_timer, zoned);
}

int resources_find_memory(struct zoned *zoned, uint64_t bytes, struct err *e)
{
    struct memory_plan plan = {.newcomer = bytes};
    struct memory_account account;
    if (rebalance(zoned, &plan, e) < 0)
        return -1;
    if (plan.spare < bytes && zoned->pool.is_yielding) {
        plan = (struct memory_plan){.newcomer = bytes};
        if (rebalance(zoned, &plan, e) < 0)
            return -1;
    }
    if (plan.spare >= bytes)
        return 0;
    if (resources_account(zoned, &account, e) < 0)
        return -1;
    return err_set(e, ENOMEM, "not enough memory: %s is wanted and the node has %s free; zones hold %s of %s",
                   size_format(bytes).text, size_format(plan.spare).text, size_format(account.held).text,
                   size_format(account.for_zones).text);
}

int resources_hold_still(struct zone *zone, bool holds, struct err *e)
{
    struct zone_resources *resources = &zone->resources;
    resources->holds_still = holds;
    resources->is_allowance_in_doubt = true;
    memory_rebalance_soon(zone->zoned);
    zone_changed(zone);
    /* An elastic kernel takes a target below its size as a ban on growing. */
    return holds && zone->info->elastic ? xen_allow_memory(zone->zoned->xen, zone->info->domain,
                                                           resources->allowance, ZONE_MEMORY_LEAST, e)
                                        : 0;
}

void memory_limit_changed(struct zone *zone, uint64_t before)
{
    struct zone_resources *resources = &zone->resources;
    uint64_t limit = zone->info->memory_bytes;
    if (resources->ceiling >= before)
        resources->ceiling = limit;
    if (zone->info->elastic)
        resources->wants_until = monotonic_ns() + NS_PER_S;
    else if (limit > before)
        resources->grows_until =
            monotonic_ns() + shrink_deadline_ns(zone) + howmany(limit - before, PLUG_STEP) * NS_PER_S;
    memory_rebalance(zone->zoned);
}

int resources_account(struct zoned *zoned, struct memory_account *account, struct err *e)
{
    struct xen_domains domains;
    struct xen_host host;
    if (xen_host_info(zoned->xen, &host, e) < 0 || xen_list_domains(zoned->xen, &domains, e) < 0)
        return -1;
    *account = (struct memory_account){.machine = host.total_memory,
                                       .root_zone = domains.items[0].memory,
                                       .root_zone_cpus = domains.items[0].vcpus};
    const struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        const struct xen_domain *domain = xen_domains_find(&domains, &zone->uuid);
        account->held += domain ? domain->memory : 0;
        account->requested += memory_request_of(zone, 0);
    }
    free(domains.items);
    account->for_zones =
        (MAX(host.free_memory + account->held, MEMORY_KEPT_FREE) - MEMORY_KEPT_FREE) / MIB * MIB;
    return 0;
}
