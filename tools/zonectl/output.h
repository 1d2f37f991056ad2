/* All that zonectl writes, and how it ends. Nothing is buffered. */
#pragma once

#include "lib/base.h"

/* The exit code for zonectl's own failures in the current verb. */
extern int failure_code;

/* These end the process if standard output fails: silently with 141 if its reader has gone. */
void output_write(int fd, const void *data, size_t size);
printf_like(1) void say(const char *format, ...);

/* One line each, with control characters made harmless. `complain` writes to standard error. */
printf_like(1) void say_line(const char *format, ...);
printf_like(1) void complain(const char *format, ...);

/* Restores the terminal and exits at once. Safe in a signal handler. */
_Noreturn void leave(int code);
