/* The address that a zone takes from node to node on a shared network: docs/migration.md. Until the zone runs
 * here, it is still in use elsewhere, so the plugins must not hear of it. */
#pragma once

#include <jansson.h>

#include "lib/settings.h"
#include "network/zone-net.h"

/* From what the plugins answered. NULL if their network is not shared. */
Hedge__V1__KeptAddress *kept_address_describe(const struct settings *settings, const json_t *plugins,
                                              const json_t *result, const Hedge__Net__Filter *filter);

/* Fails unless the plugins are those of its network. */
int kept_address_check(const struct settings *settings, const json_t *plugins,
                       const Hedge__V1__KeptAddress *kept, struct err *e);

/* Shows it to the later plugins as the first one's choice. */
void kept_address_add_to_result(const Hedge__V1__KeptAddress *kept, json_t *result);

never_null Hedge__Net__Added *kept_address_as_added(const Hedge__V1__KeptAddress *kept);
int kept_address_read_mac(const Hedge__V1__KeptAddress *kept, uint8_t mac[6], struct err *e);

/* Plugins leave an eth0 without an address down, and the zone's first frames must not wait for it. */
int kept_address_raise_link(const char *zone, struct err *e);

/* Gives it to the namespace's eth0, and tells the switches. */
int kept_address_take_up(const char *zone, const Hedge__V1__KeptAddress *kept, struct err *e);
