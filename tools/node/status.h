#pragma once

#include "tools/node/state.h"

/* Prints the node's state and settings. Returns 0 if it is up and 1 if it is down. */
int node_status(const struct node *node, bool json, struct err *e);
