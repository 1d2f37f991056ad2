/* kubelet's device plugins for hedge/gpu and hedge/gpu-share. */
#pragma once

#include "lib/rpc-server.h"
#include "lib/settings.h"

int plugins_serve(sd_event *loop, const struct settings *settings, struct err *e);

/* Tells kubelet what has changed, or registers with one that does not know us. */
void plugins_update(const struct settings *settings);
