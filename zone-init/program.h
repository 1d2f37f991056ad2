/* Finding and running a container's program. */
#pragma once

#include "zone-init/environment.h"
#include "zone-init/failure.h"

/* Returns the path to run, or NULL. A name with a slash is taken as it is; any other is the first file
 * along `search_path` that the caller may execute. */
char *program_find(const char *name, const char *search_path, struct failure *failure);

/* Returns only on failure. */
int program_run(const ProcessSpec *spec, const struct environment *environment,
                const Confinement *confinement, struct failure *failure);
