/* The ports that `run` publishes. */
#pragma once

#include "lib/base.h"
#include "proto/zones.pb-c.h"

/* Docker's [ADDRESS:]NODE_PORT:ZONE_PORT[/PROTOCOL], where the ports may be ranges of one length. */
int option_publish(const char *text, void *network, struct err *e);
void ports_free(Hedge__V1__Network *network);
