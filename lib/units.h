/* Numbers, sizes and durations as people write them, and the clocks. */
#pragma once

#include "lib/base.h"

#define NS_PER_US ((uint64_t)1000)
#define NS_PER_MS (1000 * NS_PER_US)
#define NS_PER_S (1000 * NS_PER_MS)

/* Decimal digits only, within [least, most]. */
int number_parse(const char *text, uint64_t least, uint64_t most, uint64_t *value, struct err *e);

/* "512m", "1.5GiB", "64 Mi", "4096": any letter case, and always powers of 1024, as in Docker. */
int size_parse(const char *text, uint64_t *bytes, struct err *e);

/* "250ms", "30s", "5m", "1.5h"; a bare number is seconds. */
int duration_parse(const char *text, uint64_t *milliseconds, struct err *e);

/* "1.5 MiB". Returned by value, for use as printf("%s", size_format(n).text). */
struct size_text {
    char text[24];
};
struct size_text size_format(uint64_t bytes);

uint64_t monotonic_ns(void);
uint64_t realtime_ns(void);
