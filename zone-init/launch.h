/* The last steps of a child that is inside a container: user, terminal, directory, capabilities, program. */
#pragma once

#include "zone-init/failure.h"

/* Runs `exec` or, if that is NULL, the container's main process. Returns only on failure. */
int launch(const StartContainer *container, const ProcessSpec *exec, struct failure *failure);
