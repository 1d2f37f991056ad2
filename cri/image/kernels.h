/* Which kernel images pods may use. */
#pragma once

#include "lib/settings.h"

bool kernel_is_default(const struct settings *settings, const char *name);

/* Whether driver zones boot from it, or run it. */
bool image_is_for_drivers(const struct settings *settings, const char *name);

/* The default one, and those with a spelling that matches kubernetes.kernels. */
bool kernel_is_allowed(const struct settings *settings, const char *name);
