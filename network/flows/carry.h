/* A zone's open flows, on their way to another node. Without them its filter would take the packets of a
 * connection that it had not seen opened for strays. */
#pragma once

#include "lib/settings.h"
#include "network/zone-net.h"

/* The caller frees the data. */
int flows_pack(const struct settings *settings, const char *zone, ProtobufCBinaryData *packed, struct err *e);

/* Each is judged again by this node's rules. */
int flows_unpack(const struct settings *settings, const char *zone, ProtobufCBinaryData packed,
                 struct err *e);
