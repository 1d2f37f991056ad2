/* Linux derives many limits from the memory that it boots with. These follow the zone's limit instead. */
#pragma once

#include "lib/base.h"

/* It leaves alone what somebody else has set since the last call, and what the kernel lacks. */
void kernel_limits_follow(uint64_t memory_limit);
