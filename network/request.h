/* The work of zone-net's processes. They block, and take turns on a zone. */
#pragma once

#include "lib/settings.h"

/* Reads one request and answers it. */
void request_serve(const struct settings *settings, int client);

/* Removes the networks that were recorded before the node last started. */
void request_sweep(const struct settings *settings);
