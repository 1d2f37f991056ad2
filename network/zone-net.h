/* What zone-net's clients need beside proto/network.proto. */
#pragma once

#include "lib/base.h"
#include "proto/network.pb-c.h"

#define ZONE_NET_SOCKET "zone-net.sock" /* in the runtime directory */
#define ZONE_NET_RECORDS "networks"     /* in the state directory, with a file for each zone's UUID */
#define ZONE_NET_MESSAGE_MAX (4 * MIB)

#define NET_REQUEST(kind) HEDGE__NET__REQUEST__KIND_##kind
#define NET_ANSWER(kind) HEDGE__NET__ANSWER__KIND_##kind
