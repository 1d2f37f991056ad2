/* What the plugins make for a zone, and its record on disk. The caller holds the zone's lock. */
#pragma once

#include "lib/settings.h"
#include "network/zone-net.h"

/* Starts afresh if it was tried before. It gives up once `client` is closed at its other end. A failure is
 * undone as far as the plugins allow. Returns a message to free, or NULL. */
Hedge__Net__Added *attachment_add(const struct settings *settings, const char *zone,
                                  const Hedge__V1__Network *network, const Hedge__V1__KeptAddress *kept,
                                  int client, struct err *e);

/* Goes on past a plugin that fails, and then keeps the record for another try. */
int attachment_remove(const struct settings *settings, const char *zone, struct err *e);

/* Leaves `address` alone if the zone's network is not shared. */
int attachment_describe_address(const struct settings *settings, const Hedge__Net__Filter *filter,
                                Hedge__V1__KeptAddress **address, struct err *e);

/* After the first, a removal leaves the zone's address taken, until the second. */
int attachment_lend_address(const struct settings *settings, const char *zone, struct err *e);
int attachment_release_address(const struct settings *settings, const char *zone, struct err *e);
