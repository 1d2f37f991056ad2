/* Joins a zone's network card to what the plugins made. */
#pragma once

#include "lib/base.h"

/* Waits for the root zone's interface `name`, moves it into the zone's namespace, has it exchange all frames
 * with eth0 there, and waits for its carrier. Gives up once `client` is closed at its other end. It can be
 * repeated. */
int join_interface(const char *zone, const char *name, int timeout_ms, int client, struct err *e);
