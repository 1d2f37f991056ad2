/* The frames on a zone's interface, as a pcap file. */
#pragma once

#include "lib/framed.h"
#include "lib/settings.h"

/* Sends all but the last answer. Returns when the interface or the client has gone. */
int capture_serve(const struct settings *settings, const char *zone, struct framed *client, struct err *e);
