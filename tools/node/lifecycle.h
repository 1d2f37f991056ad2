/* What the verbs do to a node. Each waits for any other that is changing the same node. */
#pragma once

#include "tools/node/machine.h"

int node_up(const struct node *node, const struct node_machine *wanted, struct err *e);
int node_sync(const struct node *node, struct err *e);
int node_down(const struct node *node, struct err *e);
int node_remove(const struct node *node, struct err *e);
