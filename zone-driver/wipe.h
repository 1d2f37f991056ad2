#pragma once

#include "lib/base.h"

/* Clears the zone's card, if it shows all of its memory in its prefetchable regions, as simple display cards
 * do. */
int wipe_card(struct err *e);
