/* Which kernel modules a name stands for, from depmod's text files. */
#pragma once

#include "lib/base.h"

/* Gets a path relative to the modules' directory. */
typedef int module_loader(int directory, const char *path, void *context, struct err *e);

/* Loads the module called `name` or else all that have it as an alias, each after what it depends on.
 * Succeeds if one of them loads; ENOENT means that there is none. */
int module_index_load(int directory, const char *name, module_loader *load, void *context, struct err *e);
