/* An entry with fields of its own in the journal, and a plain line anywhere else. Not for a process that has
 * closed descriptors that it did not open: libsystemd keeps one. */
#pragma once

#include <syslog.h>

#include "lib/err.h"

/* `fields` is NAME, value, NAME, value ..., and ends with NULL. */
printf_like(3) void log_entry(int priority, const char *const *fields, const char *format, ...);

#define log_fields(...) ((const char *const[]){__VA_ARGS__, NULL})
