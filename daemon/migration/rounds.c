#include "daemon/migration/rounds.h"

#define SMALL_BYTES (256 * KIB)

enum { BRIEF_MS = 50, TOLERABLE_MS = 500, ROUNDS_MAX = 10, ROUNDS_AFTER_PARTING = 3 };

enum round_verdict rounds_judge(struct rounds *rounds, uint64_t bytes, uint64_t duration_ms)
{
    bool is_small = bytes <= SMALL_BYTES || duration_ms <= BRIEF_MS;
    bool has_shrunk = !rounds->last_bytes || bytes < rounds->last_bytes / 4 * 3;
    rounds->last_bytes = bytes;
    rounds->count++;
    if (rounds->has_parted)
        return is_small || !has_shrunk || --rounds->left_after_parting == 0 ? ROUND_STOP : ROUND_AGAIN;
    if (!is_small && has_shrunk && rounds->count < ROUNDS_MAX)
        return ROUND_AGAIN;
    *rounds = (struct rounds){rounds->count, ROUNDS_AFTER_PARTING, .has_parted = true};
    return is_small || duration_ms <= TOLERABLE_MS ? ROUND_PART : ROUND_PART_AND_STOP;
}
