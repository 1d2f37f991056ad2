/* Runs another program to its end. `argv` ends with NULL, and its first word is sought in PATH. */
#pragma once

#include "lib/base.h"

/* Returns all that it printed, on either stream and up to 64 MiB, or NULL. If it fails, that is in the error.
 */
char *command_output(const char *const *argv, struct err *e);
int command_run(const char *const *argv, struct err *e);

#define command_of(...) ((const char *const[]){__VA_ARGS__, NULL})
