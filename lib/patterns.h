/* The lists of shell patterns that settings hold. */
#pragma once

#include <fnmatch.h>
#include <stdbool.h>
#include <stddef.h>

/* Whether any does. The list ends with NULL. */
static inline bool patterns_match(char *const *patterns, const char *text)
{
    while (*patterns && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return *patterns != NULL;
}
