/* Writes what the resolver has taught into the zone's map of learnt addresses. */
#pragma once

#include "network/names/dns.h"

/* Returns false if the map is full of addresses that still hold. */
bool leases_grant(int map, const struct dns_address *address, uint32_t rule, const char *name);
