/* Values as people read them. Times are nanoseconds since 1970. */
#pragma once

#include "lib/base.h"
#include "proto/zones.pb-c.h"

/* Returned by value, for use as printf("%s", format_time(t).text). */
struct phrase {
    char text[96];
};

/* RFC 3339 in UTC, always of the same length. */
struct phrase format_time(uint64_t time);

/* "3 minutes", in Docker's words. */
struct phrase format_age(uint64_t time, uint64_t now);

/* "Up 3 minutes", "Exited (137) 2 seconds ago (OOMKilled)" */
struct phrase format_status(const Hedge__V1__Zone *zone, const Hedge__V1__Container *container, uint64_t now);

/* The arguments in one pair of quotes, cut to `width` characters. */
never_null char *format_command(const Hedge__V1__Process *process, size_t width);

/* "10m" (before `now`), seconds since 1970, a date, or RFC 3339; local time if it names no offset. */
int time_parse(const char *text, uint64_t now, uint64_t *time, struct err *e);

size_t character_count(const char *text);

/* Where `text` goes on after `count` characters, or its end. */
char *character_skip(char *text, size_t count);

/* Escapes a byte stream for a terminal. A character may be split between pieces. */
struct escaper {
    char held[4];
    size_t count;
};
never_null char *escaper_feed(struct escaper *escaper, const uint8_t *data, size_t size, bool last);
