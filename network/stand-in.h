/* A sleeping zone's namespace answers its neighbours for it, and waits for what is meant for it. */
#pragma once

#include "lib/base.h"

int stand_in_begin(const char *zone, struct err *e);

/* Blocks until a packet comes for the zone, or the client has gone. */
int stand_in_await_packet(const char *zone, int client, struct err *e);
