/* Getting a node from power-on to an agent that answers, under KVM if Xen runs on it. */
#pragma once

#include "tools/node/machine.h"

int node_boot_check_environment(struct err *e);

/* Sets machine->kvm and returns a pidfd of the relay. A failure shows the logs and leaves nothing running. */
int node_boot(const struct node *node, struct node_machine *machine, struct err *e);

void node_boot_show_logs(const struct node *node);
