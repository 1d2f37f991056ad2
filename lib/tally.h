/* What a daemon counts for the metrics. Only the event loop's thread may use it. */
#pragma once

#include "lib/base.h"
#include "proto/operations.pb-c.h"

/* Daemons of different releases have to agree on these. */
enum { TALLY_BOUNDS = 11 };
extern const uint64_t tally_bounds_ms[TALLY_BOUNDS];

/* The texts must come from a small, fixed set. */
void tally_add(const char *kind, const char *name, const char *outcome, uint64_t duration_ns);

/* They stay ours. */
Hedge__V1__Tally **tally_list(size_t *count);
