/* The files and directories of the node that `run` gives a container. */
#pragma once

#include "lib/base.h"
#include "proto/zones.pb-c.h"

/* Docker's SOURCE:DESTINATION[:OPTIONS], added to a RunRequest. */
int option_volume(const char *text, void *run, struct err *e);
