/* Which zone kernels may start, and which running ones are out of date. */
#pragma once

#include "daemon/zone.h"

/* As images_find_kernel, but a revoked one is EPERM. */
int kernels_find(struct zoned *zoned, const char *reference, struct kernel *kernel, struct err *e);

bool kernel_is_revoked(const struct zone *zone);
bool kernel_is_superseded(const struct zone *zone);
