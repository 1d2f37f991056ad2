/* Asks a zone its HTTPS probes, as kubelet does, from sockets of the helpers' user. */
#pragma once

#include "lib/settings.h"
#include "network/zone-net.h"

/* Starts a process, and returns its socket. It waits there for a byte, and sends one back if all have passed.
 */
int trial_prepare(const struct settings *settings, const char *zone, const Hedge__Net__Probes *probes,
                  int client, struct err *e);
