/* The process that stands for a running node: QEMU's parent, and the outer end of the link to the agent. */
#pragma once

#include "tools/node/machine.h"

/* Returns a pidfd of the new relay, once its sockets listen. The relay and QEMU always end together. */
int node_relay_start(const struct node *node, const struct node_machine *machine, struct err *e);

/* Until this is called, interrupting the process that started the relay also stops the relay. */
void node_relay_settle(void);

/* Returns a pidfd of the running relay. Fails with ENOENT if the node is down. */
int node_relay_find(const struct node *node, struct err *e);

/* Returns whether the relay has ended. */
bool node_relay_wait(int relay, int timeout_ms);

/* Cuts the machine's power, and waits for it to be gone. */
void node_relay_stop(int relay);
