/* What a driver zone can serve. Each is called whenever the zone's devices change, and prints an offer for
 * what is new. `link` is the interface that leads to the root zone. */
#pragma once

#include "lib/base.h"

/* Both return how many things they have offered so far. */
int offer_card(const char *link, struct err *e);
int offer_disks(const char *link, struct err *e);
