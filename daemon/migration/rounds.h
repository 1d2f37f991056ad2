/* Decides when enough of a running zone has been copied. */
#pragma once

#include "lib/base.h"

struct rounds {
    unsigned count, left_after_parting;
    uint64_t last_bytes;
    bool has_parted;
};

enum round_verdict {
    ROUND_AGAIN,
    ROUND_PART,          /* close the zone's link, which takes a while, and then catch up on that */
    ROUND_PART_AND_STOP, /* it changes faster than it is sent, so more rounds would gain nothing */
    ROUND_STOP,
};
enum round_verdict rounds_judge(struct rounds *rounds, uint64_t bytes, uint64_t duration_ms);
