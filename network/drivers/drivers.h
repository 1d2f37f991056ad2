/* The root zone's end of a driver zone's link: docs/drivers.md. These block, and can be repeated. */
#pragma once

#include "lib/settings.h"
#include "network/zone-net.h"

int drivers_serve(const struct settings *settings, const Hedge__Net__Driver *request, int client,
                  struct err *e);
