/* A zone's network, which zone-net makes. A zone whose info has no `network` passes through all of these. */
#pragma once

#include "daemon/zone.h"
#include "network/zone-net.h"

/* Of a request, before anything is made for it. */
int network_check(const Hedge__V1__Network *network, struct err *e);
int network_check_dialling(const Hedge__V1__Dialling *dialling, struct err *e);

/* For a starting zone, at each of its changes from the first on, whether or not it is `working`: CNI runs
 * while the domain is built and boots. Returns true once the zone's eth0 is set up and `info->addresses` is
 * filled in. Reports progress with zone_changed, and failure with zone_fail. */
bool network_advance(struct zone *zone);

/* Part of that, once its turn has come. A warm zone gets its card before it has a network. */
void network_offer_card(struct zone *zone);

/* After the next, for a zone that has kept its addresses: network_advance then only joins its new card. */
void network_resume(struct zone *zone);

/* Stops waiting and frees `zone->network`. For a zone that is stopping; may be repeated. */
void network_abandon(struct zone *zone);

/* For Configure, once network_advance has returned true. The caller frees them. */
never_null char *network_resolver_text(const struct zone *zone);
never_null char *network_hosts_text(const struct zone *zone);

/* Likewise. Fills in the port of each of its endpoints, and returns how many. */
size_t network_list_listening_ports(const struct zone *zone, uint32_t *ports);

/* The addresses in its resolv.conf. The caller frees each, and the list. */
char **network_list_resolvers(const struct zone *zone, size_t *count);

/* Sends zone-net a request. Fails if that is not running. */
struct connection *network_ask(struct zoned *zoned, const Hedge__Net__Request *request,
                               const struct connection_observer *observer, void *owner, struct err *e);

/* After a change of a live zone's policy or quarantine, and before that is saved. The life cycle then calls
 * the second, until `info->filter_is_pending` is false. */
void network_note_new_rules(struct zone *zone);
void network_send_rules(struct zone *zone);
void network_throttle(struct zone *zone);

void network_listen_for_alarms(struct zoned *zoned);

/* Blocks. Part of the teardown, after the domain has gone. It can be repeated. */
int network_release(const struct zone *zone, struct err *e);

/* These block too, and take a zone's id. The first gives NULL unless its network is shared. */
int network_get_address(const struct zoned *zoned, char *zone, Hedge__V1__KeptAddress **address,
                        struct err *e);
Hedge__Net__Answer *network_get_flows(const struct zoned *zoned, char *zone, struct err *e);
int network_put_flows(const struct zoned *zoned, char *zone, ProtobufCBinaryData flows, struct err *e);
int network_release_loan(const struct zoned *zoned, char *zone,
                         struct err *e); /* returns 1 if there was one */
