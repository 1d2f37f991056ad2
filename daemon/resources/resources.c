#include "daemon/resources/resources.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/resources/internal.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/units.h"

/* A zone repeats its hint five times a second, for as long as it holds. */
#define HINT_LASTS_NS (2 * NS_PER_S)

int resources_open(struct zoned *zoned, struct err *e)
{
    zoned->resources.has_claims = xen_has_claims(zoned->xen);
    if (!zoned->resources.has_claims)
        log_warning("this Xen lacks Hedge's patches, so pinning uses plain affinity");
    return xen_read_topology(zoned->xen, &zoned->resources.topology, e);
}

void resources_review(struct zoned *zoned)
{
    memory_rebalance_soon(zoned);
    pins_review_soon(zoned);
}

int resources_start(struct zoned *zoned, struct err *e)
{
    struct memory_account account;
    if (resources_account(zoned, &account, e) < 0)
        return -1;
    resources_review(zoned);
    scoped_free char *path = xasprintf("%s/zone-memory", zoned->settings->runtime_directory);
    scoped_free char *text = xasprintf("%" PRIu64 "\n", account.for_zones);
    return file_replace(path, text, strlen(text), 0644, e);
}

void resources_built(struct zone *zone)
{
    struct zone_resources *resources = &zone->resources;
    if (zone->warmth.is_warm)
        cpus_put_last(zone);
    if (!is_managed(zone))
        return;
    resources->allowance = resources_boot_memory(zone->info);
    resources->ceiling = zone->info->memory_bytes;
    resources->wants_until = monotonic_ns() + HINT_LASTS_NS;
    resources->weight = XEN_USUAL_WEIGHT;
    resources_review(zone->zoned);
}

void resources_adopt(struct zone *zone, const struct xen_domain *domain)
{
    zone->info->possible_cpus = zone->info->possible_cpus ?: howmany(zone->info->cpu_millis, 1000);
    zone->resources.allowance = domain->allowed_memory;
    zone->resources.is_allowance_in_doubt = true;
    zone->resources.ceiling = zone->info->memory_bytes;
    pins_adopt(zone);
}

void resources_advance(struct zone *zone)
{
    if (is_managed(zone))
        cpus_advance(zone);
    /* That may have stopped it. */
    if (is_managed(zone) && !zone->info->quarantine)
        telling_advance(zone);
}

void resources_stop(struct zone *zone)
{
    connection_close(&zone->resources.call);
    timer_cancel(&zone->resources.retry);
    pins_forget(zone);
}

void resources_take_hint(struct zone *zone, Hedge__Idm__Event__Kind hint)
{
    struct zone_resources *resources = &zone->resources;
    uint64_t until = monotonic_ns() + HINT_LASTS_NS;
    if (!is_managed(zone))
        return;
    if (hint == HEDGE__IDM__EVENT__KIND__BUSY) {
        cpus_start_sampling(zone->zoned);
        return;
    }
    /* An unmet wish is looked at again anyway, so many zones that ask cost no more than one. */
    bool is_new = resources->wants_until + HINT_LASTS_NS < until;
    resources->wants_until = until;
    if (hint == HEDGE__IDM__EVENT__KIND__WAITS_FOR_MEMORY)
        resources->waits_until = until;
    if (is_new)
        memory_rebalance_soon(zone->zoned);
}
