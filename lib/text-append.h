/* Short texts that are built piece by piece. */
#pragma once

#include "lib/base.h"

/* Replaces `*text`, which is on the heap or NULL, with a longer one. */
printf_like(2) void text_append(char **text, const char *format, ...);
