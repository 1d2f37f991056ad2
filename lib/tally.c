#include "lib/tally.h"

#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"

const uint64_t tally_bounds_ms[TALLY_BOUNDS] = {5, 25, 100, 250, 500, 1000, 2500, 5000, 10000, 60000, 600000};

static Hedge__V1__Tally **tallies;
static size_t tally_count;

static Hedge__V1__Tally *find(const char *kind, const char *name, const char *outcome)
{
    for (size_t i = 0; i < tally_count; i++)
        if (text_equal(tallies[i]->name, name) && text_equal(tallies[i]->kind, kind) &&
            text_equal(tallies[i]->outcome, outcome))
            return tallies[i];
    Hedge__V1__Tally tally = HEDGE__V1__TALLY__INIT;
    tally.kind = (char *)kind, tally.name = (char *)name, tally.outcome = (char *)outcome;
    tally.within = (uint64_t[TALLY_BOUNDS]){0}, tally.n_within = TALLY_BOUNDS;
    tallies = xreallocarray(tallies, tally_count + 1, sizeof(void *));
    return tallies[tally_count++] = message_copy(&tally);
}

void tally_add(const char *kind, const char *name, const char *outcome, uint64_t duration_ns)
{
    Hedge__V1__Tally *tally = find(kind, name, outcome);
    tally->count++;
    tally->total_ns += duration_ns;
    for (size_t i = 0; i < TALLY_BOUNDS; i++)
        tally->within[i] += duration_ns <= tally_bounds_ms[i] * NS_PER_MS;
}

Hedge__V1__Tally **tally_list(size_t *count)
{
    *count = tally_count;
    return tallies;
}
