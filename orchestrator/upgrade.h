/* Moves the daemons to another release, one at a time, and all of them back if one fails. */
#pragma once

#include "lib/base.h"

/* `tell` gets a line for each step. */
int upgrade_daemons(const char *prefix, uint64_t patience_ms, void (*tell)(const char *line), struct err *e);
