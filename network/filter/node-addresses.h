/* Keeps the filter's map of the addresses at which the node's own services may listen. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/rule.h"
#include "lib/settings.h"

int node_addresses_follow(sd_event *loop, const struct settings *settings, struct err *e);

/* Also true if that cannot be told. */
bool node_addresses_may_hold(const struct settings *settings, const struct in6_addr *address);
