#include "tools/zonectl/format.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "lib/text.h"
#include "lib/units.h"

#define PHRASE(...) \
    ({ \
        struct phrase phrase_; \
        snprintf(phrase_.text, sizeof phrase_.text, __VA_ARGS__); \
        phrase_; \
    })

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR };

struct phrase format_time(uint64_t time)
{
    struct tm parts = {0};
    char seconds[32];
    gmtime_r(&(time_t){(time_t)(time / NS_PER_S)}, &parts);
    strftime(seconds, sizeof seconds, "%Y-%m-%dT%H:%M:%S", &parts);
    return PHRASE("%s.%09" PRIu64 "Z", seconds, time % NS_PER_S);
}

struct phrase format_age(uint64_t time, uint64_t now)
{
    static const struct {
        uint64_t below, unit;
        const char *words;
    } spans[] = {
        {1, 0, "Less than a second"},     {2, 0, "1 second"},
        {MINUTE, 1, "seconds"},           {2 * MINUTE, 0, "About a minute"},
        {HOUR, MINUTE, "minutes"},        {2 * HOUR, 0, "About an hour"},
        {2 * DAY, HOUR, "hours"},         {14 * DAY, DAY, "days"},
        {60 * DAY, 7 * DAY, "weeks"},     {730 * DAY, 30 * DAY, "months"},
        {UINT64_MAX, 365 * DAY, "years"},
    };
    uint64_t seconds = now > time ? (now - time) / NS_PER_S : 0;
    size_t i = 0;
    while (seconds >= spans[i].below)
        i++;
    if (!spans[i].unit)
        return PHRASE("%s", spans[i].words);
    return PHRASE("%" PRIu64 " %s", seconds / spans[i].unit, spans[i].words);
}

struct phrase format_status(const Hedge__V1__Zone *zone, const Hedge__V1__Container *container, uint64_t now)
{
    if (container->state == HEDGE__V1__CONTAINER__STATE__STARTING)
        return PHRASE("Starting");
    if (container->state == HEDGE__V1__CONTAINER__STATE__RUNNING)
        return PHRASE("Up %s%s", format_age(container->started_at, now).text,
                      zone->quarantine                                      ? " (quarantined)"
                      : zone->migration && zone->migration->is_in_doubt     ? " (in doubt)"
                      : zone->migration                                     ? " (migrating)"
                      : zone->sleep                                         ? " (asleep)"
                      : zone->state == HEDGE__V1__ZONE__STATE__UNRESPONSIVE ? " (unresponsive)"
                      : zone->state == HEDGE__V1__ZONE__STATE__STOPPING     ? " (stopping)"
                                                                            : "");
    const char *reason = container->exit ? container->exit->reason : "";
    struct phrase exited = PHRASE("Exited (%u) %s ago", container->exit ? container->exit->code : 0,
                                  format_age(container->exited_at, now).text);
    bool ordinary = !*reason || text_equal(reason, "Completed") || text_equal(reason, "Error");
    return ordinary ? exited : PHRASE("%s (%s)", exited.text, reason);
}

size_t character_count(const char *text)
{
    size_t count = 0;
    for (; *text; text += text_character_length(text) ?: 1)
        count++;
    return count;
}

char *character_skip(char *text, size_t count)
{
    for (; *text && count > 0; count--)
        text += text_character_length(text) ?: 1;
    return text;
}

char *format_command(const Hedge__V1__Process *process, size_t width)
{
    size_t count = process ? process->n_args : 0, size = 0;
    for (size_t i = 0; i < count; i++)
        size += process->args[i].len + 1;
    scoped_free char *text = xcalloc(size + 1, 1);
    char *end = text;
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            *end++ = ' ';
        for (size_t at = 0; at < process->args[i].len; at++)
            *end++ = (char)(process->args[i].data[at] ?: '?');
    }
    bool cut = character_count(text) > width;
    if (cut)
        *character_skip(text, width - 1) = '\0';
    return xasprintf("\"%s%s\"", text, cut ? "\u2026" : "");
}

/* Reads ".123" if it is there, and returns what follows. */
static const char *take_fraction(const char *text, uint64_t *nanoseconds)
{
    if (text[0] != '.' || !isdigit((unsigned char)text[1]))
        return text;
    uint64_t scale = NS_PER_S;
    for (text++; isdigit((unsigned char)*text); text++)
        *nanoseconds += (uint64_t)(*text - '0') * (scale /= 10);
    return text;
}

static time_t calendar_parse(const char *text, uint64_t *nanoseconds)
{
    static const char *const forms[] = {"%FT%T", "%F %T", "%FT%R", "%F %R", "%F"};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct tm parts = {.tm_isdst = -1}, zone = {0};
        const char *rest = strptime(text, forms[i], &parts);
        if (!rest)
            continue;
        rest = take_fraction(rest, nanoseconds);
        if (!*rest)
            return mktime(&parts);
        rest = strptime(rest, "%z", &zone);
        return rest && !*rest ? timegm(&parts) - zone.tm_gmtoff : -1;
    }
    return -1;
}

int time_parse(const char *text, uint64_t now, uint64_t *time, struct err *e)
{
    uint64_t nanoseconds = 0, ago_ms = 0;
    char *rest = NULL;
    time_t seconds = isdigit((unsigned char)text[0]) ? strtol(text, &rest, 10) : -1;
    if (seconds >= 0 && *take_fraction(rest, &nanoseconds)) {
        if (duration_parse(text, &ago_ms, e) == 0) {
            *time = ago_ms < now / NS_PER_MS ? now - ago_ms * NS_PER_MS : 0;
            return 0;
        }
        nanoseconds = 0;
        seconds = calendar_parse(text, &nanoseconds);
    }
    if (seconds < 0 || (uint64_t)seconds >= UINT64_MAX / NS_PER_S)
        return err_set(e, EINVAL,
                       "\"%s\" is not a time such as 10m, 2025-01-31T12:00:00Z or seconds since 1970", text);
    *time = (uint64_t)seconds * NS_PER_S + nanoseconds;
    return 0;
}

static bool may_go_on(const char *text, const char *end)
{
    if (end - text > 3 || (uint8_t)*text < 0xc2)
        return false;
    while (++text < end)
        if ((*text & 0xc0) != 0x80)
            return false;
    return true;
}

char *escaper_feed(struct escaper *escaper, const uint8_t *data, size_t size, bool last)
{
    scoped_free char *text = xcalloc(escaper->count + size + 1, 1);
    char *end = mempcpy(text, escaper->held, escaper->count);
    if (size)
        end = mempcpy(end, data, size);
    char *escaped = xcalloc(end - text + 1, strlen("\\x00")), *out = escaped;
    const char *next = text;
    while (next < end) {
        size_t length = text_character_length(next);
        if (length == 0 && !last && may_go_on(next, end))
            break;
        char character[5] = "";
        memcpy(character, next, length);
        bool harmless = *character && *text_make_printable(character) == *next;
        if (harmless || *next == '\n' || *next == '\t')
            out = mempcpy(out, next, length);
        else if (*next != '\r')
            out += sprintf(out, "\\x%02x", (uint8_t)*next);
        next += harmless ? length : 1;
    }
    escaper->count = end - next;
    memcpy(escaper->held, next, escaper->count);
    return escaped;
}
