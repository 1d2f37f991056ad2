#include "lib/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

struct unit {
    const char *name;
    uint64_t factor;
};

/* Returns the text after the digits, or NULL if there are none or they overflow. */
static const char *take_digits(const char *text, uint64_t *value)
{
    const char *next = text;
    for (*value = 0; *next >= '0' && *next <= '9'; next++)
        if (__builtin_mul_overflow(*value, 10, value) || __builtin_add_overflow(*value, *next - '0', value))
            return NULL;
    return next == text ? NULL : next;
}

int number_parse(const char *text, uint64_t least, uint64_t most, uint64_t *value, struct err *e)
{
    const char *rest = take_digits(text, value);
    if (!rest || *rest || *value < least || *value > most)
        return err_set(e, EINVAL, "\"%s\" is not a whole number from %" PRIu64 " to %" PRIu64, text, least,
                       most);
    return 0;
}

static bool quantity_parse(const char *text, const struct unit *units, size_t count, uint64_t *value)
{
    uint64_t whole = 0, fraction = 0, scale = 1;
    const char *rest = take_digits(text, &whole);
    if (rest && *rest == '.') {
        const char *digits = rest + 1;
        rest = take_digits(digits, &fraction);
        if (!rest || rest - digits > 6)
            return false;
        for (; digits < rest; digits++)
            scale *= 10;
    }
    if (!rest)
        return false;
    rest += strspn(rest, " ");
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(rest, units[i].name) == 0)
            return !__builtin_mul_overflow(whole, units[i].factor, value) &&
                   !__builtin_add_overflow(*value, fraction * units[i].factor / scale, value);
    return false;
}

int size_parse(const char *text, uint64_t *bytes, struct err *e)
{
    static const struct unit units[] = {
        {"", 1},     {"b", 1},     {"k", KIB},       {"kb", KIB},       {"ki", KIB},       {"kib", KIB},
        {"m", MIB},  {"mb", MIB},  {"mi", MIB},      {"mib", MIB},      {"g", GIB},        {"gb", GIB},
        {"gi", GIB}, {"gib", GIB}, {"t", GIB * KIB}, {"tb", GIB * KIB}, {"ti", GIB * KIB}, {"tib", GIB * KIB},
    };
    if (!quantity_parse(text, units, COUNT_OF(units), bytes))
        return err_set(e, EINVAL, "\"%s\" is not a size such as 512M or 2GiB", text);
    return 0;
}

int duration_parse(const char *text, uint64_t *milliseconds, struct err *e)
{
    static const struct unit units[] = {{"", 1000}, {"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}};
    if (!quantity_parse(text, units, COUNT_OF(units), milliseconds))
        return err_set(e, EINVAL, "\"%s\" is not a duration such as 250ms, 30s or 5m", text);
    return 0;
}

struct size_text size_format(uint64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t power = 0;
    while (bytes >> (10 * power) >= KIB)
        power++;
    uint64_t unit = (uint64_t)1 << (10 * power);
    struct size_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", bytes % unit ? 1 : 0, (double)bytes / (double)unit,
             names[power]);
    return result;
}

static uint64_t clock_ns(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

uint64_t monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

uint64_t realtime_ns(void)
{
    return clock_ns(CLOCK_REALTIME);
}
