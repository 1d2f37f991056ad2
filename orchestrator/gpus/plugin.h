/* kubelet's device plugin for hedge/gpu. */
#pragma once

#include "lib/rpc-server.h"
#include "lib/settings.h"

void plugin_serve(sd_event *loop, struct rpc_server *server);

/* Tells kubelet what has changed, or registers with one that does not know us. */
void plugin_update(const struct settings *settings);
