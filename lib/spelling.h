/* Finds what someone meant to type. Offer each known word with spelling_consider, then read `nearest`. */
#pragma once

#include "lib/base.h"

struct spelling {
    const char *typed;
    const char *nearest; /* NULL while no word is close enough */
    size_t distance;
};

void spelling_consider(struct spelling *spelling, const char *word);
