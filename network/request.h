/* The work of zone-net's processes. They block, and take turns on a zone. */
#pragma once

#include "lib/framed.h"
#include "lib/settings.h"
#include "network/zone-net.h"

enum { CLIENT_WAIT_MS = 60000 };

/* Such a request takes no turn and waits for nobody, so it needs no process of its own. */
bool request_is_quick(const Hedge__Net__Request *request);

void request_serve(const struct settings *settings, const Hedge__Net__Request *request,
                   struct framed *client);

/* Removes the networks that were recorded before the node last started, and brings the filters of the others
 * up to date. */
void request_sweep(const struct settings *settings);
