/* Installing the build's staging tree in the root zone. */
#pragma once

#include "tools/node/state.h"

/* Returns how many files were installed or removed. A build without a staging tree changes nothing. */
int node_stage_install(const struct node *node, struct err *e);
