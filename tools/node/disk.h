/* The files that a node boots from. */
#pragma once

#include "tools/node/state.h"

/* Fails, naming the make target, if something that a boot needs has not been built. */
int node_disk_check_build(struct err *e);

/* Makes the disk if the node has none yet, and the initial RAM disk for this boot. */
int node_disk_prepare(const struct node *node, struct err *e);

/* Whether the root zone image has been rebuilt since the disk was made from it. */
bool node_disk_is_outdated(const struct node *node);
