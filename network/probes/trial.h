/* Asks a zone its HTTPS probes, as kubelet does. */
#pragma once

#include "lib/settings.h"
#include "network/zone-net.h"

/* Blocks, and gives up the process's capabilities. One that fails gives EBUSY. A zone that takes too long
 * ends the process. */
int trial_run(const struct settings *settings, const char *zone, const Hedge__Net__HttpsProbes *probes,
              struct err *e);
