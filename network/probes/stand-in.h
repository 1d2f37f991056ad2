/* Watches a zone's packets for its sleep. Meanwhile its namespace answers neighbours and probes for it. */
#pragma once

#include "lib/settings.h"
#include "network/zone-net.h"

int stand_in_begin(const char *zone, struct err *e);

/* Both block until it is so or the client has gone, and give up the process's capabilities. Probes do not
 * count, but for one that is left in `*new_probe`, to free. A silence that is broken gives EBUSY. */
int stand_in_await_packet(const struct settings *settings, const Hedge__Net__Request *request, int client,
                          Hedge__Net__HttpsProbe **new_probe, struct err *e);
int stand_in_await_silence(const struct settings *settings, const Hedge__Net__Request *request, int client,
                           struct err *e);
