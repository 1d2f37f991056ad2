/* How long a daemon that hangs again and again is left alone. */
#pragma once

#include "lib/base.h"

struct back_off {
    uint64_t killed_at_ms, pause_ms;
};

/* Returns whether a daemon that is found hung now may be killed, and notes it if so. */
bool back_off_allows(struct back_off *back_off, uint64_t now_ms, uint64_t first_pause_ms);
