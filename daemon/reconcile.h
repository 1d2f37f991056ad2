#pragma once

#include "daemon/zone.h"

/* Compares the stored zones with what exists. One that was running is adopted; whatever was on its way up
 * or down when zoned ended goes, through the ordinary teardown. */
int reconcile(struct zoned *zoned, struct err *e);
