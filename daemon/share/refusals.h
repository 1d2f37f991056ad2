/* A file server counts the requests that it had no room for in an eventfd, where any zoned can find it. */
#pragma once

#include "lib/base.h"

enum { REFUSALS_FD = 4 };

int refusals_open(struct err *e);

/* Counts one, and returns -ENFILE. */
int refuse_for_lack_of_room(void);
