/* The zone's network interface. */
#pragma once

#include "lib/base.h"
#include "proto/container.pb-c.h"
#include "proto/link.pb-c.h"

/* Blocks, so it is for a child. Waits for eth0, sets it up and checks the result. It can be repeated. */
int link_apply(const Hedge__Net__Link *link, struct err *e);

/* Returns false if the zone has no eth0. Cheap enough for each heartbeat. */
bool link_read_traffic(Hedge__V1__Traffic *traffic);

/* An interface loses its settings when it changes namespaces. So PID 1 remembers them, and a child brings
 * eth0, if there is one, from the namespace of the netlink socket `left_behind` into its own. */
void link_remember(const Hedge__Net__Link *link);
int link_take_along(int left_behind, struct err *e);
