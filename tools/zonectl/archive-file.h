/* Makes an archive's file whole or not at all, also if zonectl is interrupted, and prints its path. */
#pragma once

#include "tools/zonectl/archive.h"

/* Without a `path`, it is named after the `directory` that its members are in. */
int archive_make(const char *path, const char *directory,
                 int (*fill)(struct archive *archive, const void *context, struct err *e),
                 const void *context, struct err *e);
