/* Watches a zone's packets for its sleep. Meanwhile its namespace answers neighbours and probes for it. */
#pragma once

#include "lib/settings.h"

int stand_in_begin(const char *zone, struct err *e);

/* Both block until it is so or the client has gone, and give up the process's capabilities. Probes do not
 * count. A silence that is broken gives EBUSY. */
int stand_in_await_packet(const struct settings *settings, const char *zone, int client, struct err *e);
int stand_in_await_silence(const struct settings *settings, const char *zone, uint32_t duration_ms,
                           int client, struct err *e);
