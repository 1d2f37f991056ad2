#pragma once

#include "lib/base.h"

/* The last part of the first path that fits, or NULL. */
char *sysfs_find(const char *pattern);

/* The file's first line, or "". */
never_null char *sysfs_read(const char *directory, const char *name);
