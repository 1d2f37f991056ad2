/* The last thing that a container said on standard error, for the report of its end. */
#pragma once

#include <stdio.h>
#include <string.h>

#include "lib/base.h"
#include "proto/zones.pb-c.h"

struct last_words {
    char text[201];
};

static inline void last_words_note(struct last_words *words, const Hedge__V1__Output *piece)
{
    if (piece->kind_case != HEDGE__V1__OUTPUT__KIND_ERROR_OUTPUT || !piece->error_output.len)
        return;
    snprintf(words->text, sizeof words->text, "%.*s",
             (int)MIN(piece->error_output.len, sizeof words->text - 1), piece->error_output.data);
    *strchrnul(words->text, '\n') = '\0';
}
