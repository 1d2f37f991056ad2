/* Text that came from a user, an image or a zone. */
#pragma once

#include <string.h>

#include "lib/base.h"

static inline bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* Returns what follows `prefix` in `text`, or NULL if it does not start so. */
static inline const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

/* The length of the UTF-8 character that `text` starts with, or 0 if it is not a valid one. */
size_t text_character_length(const char *text);

bool text_is_utf8(const char *text);

/* Whether it is up to `limit` visible ASCII characters, none of them in `forbidden`. */
bool text_is_word(const char *text, size_t limit, const char *forbidden);

/* Makes `text` safe for one line of a log or terminal: control characters and broken UTF-8 become '?'. */
char *text_make_printable(char *text);

/* `out` takes 2 * size + 1 bytes. */
void text_hex(const void *data, size_t size, char *out);

bool text_is_among(const char *text, char *const *texts, size_t count);
