/* A zone's network, which zone-net makes. A zone whose info has no `network` passes through all of these. */
#pragma once

#include "daemon/zone.h"

/* Of a request, before anything is made for it. */
int network_check(const Hedge__V1__Network *network, struct err *e);

/* For a starting zone, at each of its changes from the first on, whether or not it is `working`: CNI runs
 * while the domain is built and boots. Returns true once the zone's eth0 is set up and `info->addresses` is
 * filled in. Reports progress with zone_changed, and failure with zone_fail. */
bool network_advance(struct zone *zone);

/* Part of that, once its turn has come. A warm zone gets its card before it has a network. */
void network_offer_card(struct zone *zone);

/* Stops waiting and frees `zone->network`. For a zone that is stopping; may be repeated. */
void network_abandon(struct zone *zone);

/* For Configure, once network_advance has returned true. The caller frees them. */
never_null char *network_resolver_text(const struct zone *zone);
never_null char *network_hosts_text(const struct zone *zone);

/* Blocks. Part of the teardown, after the domain has gone. It can be repeated. */
int network_release(const struct zone *zone, struct err *e);
