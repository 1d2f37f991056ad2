#pragma once

#include "lib/base.h"
#include "lib/settings.h"

/* Makes the system read-only for this process and its children. Of what they mount from then on, the node
 * sees only the network namespaces. */
int view_protect_system(const struct settings *settings, struct err *e);
