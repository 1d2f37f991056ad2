/* A process's environment variables. */
#pragma once

#include "lib/base.h"
#include "zone-init/wire.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

struct environment {
    char **variables; /* NAME=VALUE; ends with NULL */
    size_t count;
};

struct environment_defaults {
    const char *hostname, *home;
    bool terminal;
};

/* The defaults, then the container's variables, then those of `exec` unless it is NULL. The last value of a
 * name counts. `environment` is to be freed even on failure. */
int environment_build(struct environment *environment, const struct environment_defaults *defaults,
                      const ProcessSpec *container, const ProcessSpec *exec, struct err *e);
void environment_free(struct environment *environment);

/* NULL if it is not set. */
const char *environment_get(const struct environment *environment, const char *name);
