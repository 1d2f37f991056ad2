/* A file server counts the requests that it had no room for in an eventfd, where any zoned can find it. */
#pragma once

#include <errno.h>

#include "lib/base.h"

enum { REFUSALS_FD = 4 };

int refusals_open(struct err *e);

void refusals_count(void);

static inline int refuse_for_lack_of_room(void)
{
    refusals_count();
    return -ENFILE;
}
