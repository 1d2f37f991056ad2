/* Gathers what a filter is made from. Each returns a message to free. */
#pragma once

#include "lib/settings.h"
#include "network/zone-net.h"

/* Without its index. Returns NULL on failure. */
Hedge__Net__Filter *describe_filter(const struct settings *settings, const Hedge__Net__Request *request,
                                    const Hedge__Net__Added *added, struct err *e);

never_null Hedge__Net__NodeRules *describe_node(const struct settings *settings);

/* `policy` may be NULL. */
never_null Hedge__Net__Rules *describe_rules(const Hedge__V1__Policy *policy, bool quarantined);
