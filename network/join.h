/* Joins a zone's network card to what the plugins made. Both steps give up once `client` is closed at its
 * other end, and can be repeated. */
#pragma once

#include "lib/base.h"

/* Waits for the root zone's interface `name`, and moves it into the zone's namespace, with this index. */
int join_fetch(const char *zone, const char *name, uint32_t index, int timeout_ms, int client, struct err *e);

/* Has it exchange all frames with eth0 there, brings it up, and waits for its carrier. */
int join_connect(const char *zone, const char *name, int timeout_ms, int client, struct err *e);
