/* The zone's own set-up, in two parts, so that the warden can connect while the second runs. */
#pragma once

#include "lib/base.h"

/* What IDM needs: drivers and /dev. */
int boot_early(struct err *e);

/* What containers need. */
int boot_late(struct err *e);

/* Part of that, and needed again in a new network namespace. */
int boot_raise_loopback(struct err *e);
