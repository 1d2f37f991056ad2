/* Signal names. */
#pragma once

#include "lib/base.h"

/* "TERM", "sigterm", "15" or "SIGRTMIN+3", numbered as in Docker: RTMIN is 34 and RTMAX is 64. */
int signal_parse(const char *text, int *number, struct err *e);
