#pragma once

#include "daemon/zone.h"

/* Checks a run and records it, which sets it going. If it fails for want of an image, `missing_image`
 * is that image's reference. */
struct container *create_for_run(struct zoned *zoned, const Hedge__V1__RunRequest *request,
                                 const char **missing_image, struct err *e);
