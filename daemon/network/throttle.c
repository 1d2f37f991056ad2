/* zone-net's limit on what a zone sends comes after the back end has done its work for each packet, so a
 * flood would still cost the root zone. This holds the zone back before that, a little above the limit. */
#include "daemon/network/network.h"
#include "lib/log.h"
#include "lib/zone-network.h"

/* Below this, one large segment would hold up all that follows it for seconds. */
#define BYTES_LEAST (32 * KIB)

static uint64_t bytes_allowed(const struct zone *zone)
{
    const Hedge__V1__Policy *policy = zone->info->network->policy;
    uint64_t bits = narrower_limit(policy ? policy->egress_bits_per_second : 0,
                                   bandwidth_of(zone->zoned->settings->network.egress_bandwidth));
    return bits ? MAX(bits / 8 + bits / 32, BYTES_LEAST) : 0;
}

void network_throttle(struct zone *zone)
{
    uint64_t bytes = zone->info->network ? bytes_allowed(zone) : zone->filter.throttle;
    struct err e;
    if (bytes != zone->filter.throttle &&
        xen_throttle_interface(zone->zoned->xen, zone->info->domain, bytes, &e) < 0)
        log_warning("zone %s: %s", zone->info->name, e.text);
    zone->filter.throttle = bytes;
}
