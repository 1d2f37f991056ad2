/* One line per entry on standard error, behind its priority if that is the journal. */
#pragma once

#include "lib/err.h"

printf_like(2) void log_line(int priority, const char *format, ...);

#define log_error(...) log_line(3, __VA_ARGS__)
#define log_warning(...) log_line(4, __VA_ARGS__)
#define log_info(...) log_line(6, __VA_ARGS__)
