/* An elastic kernel takes memory by itself, within its allowance (kernel-config/patches). This asks for a
 * larger allowance, and gives memory back. With another kernel it does nothing. */
#pragma once

#include "lib/base.h"

int balloon_open(struct err *e);
int balloon_set_ceiling(uint64_t ceiling, struct err *e);
int balloon_hold_still(bool holds, struct err *e);
void balloon_advance(uint64_t ceiling);

/* Gives back what has been free at its last few calls or, `at_once`, what is free now. Returns the size that
 * is left, or 0. */
uint64_t balloon_shrink(uint64_t ceiling, bool at_once);
