/* A GPU's way from one user to the next. */
#pragma once

#include "lib/gpu.h"

/* Blocks until the zone that has the card has stopped, or, if none has it, until a throw-away zone has wiped
 * it. Leaves the marks of lib/gpu.h. */
int wipe_advance(const struct settings *settings, const struct gpu_settings *gpu, struct err *e);
