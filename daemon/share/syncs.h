/* fsync, on threads of its own, so that a slow disk does not hold up the volume's other requests. */
#pragma once

#include "lib/base.h"

/* The threads have the caller's capabilities. */
int syncs_start(struct err *e);
