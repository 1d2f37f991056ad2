/* The QEMU machine: its settings and its command line. */
#pragma once

#include "tools/node/link/protocol.h"
#include "tools/node/state.h"

struct node_machine {
    uint64_t cpus, memory; /* 0 where the user did not say */
    bool offline, kvm;
    size_t forward_count;
    uint16_t forwards[NODE_FORWARDS_MAX];
};

void node_machine_fill_defaults(struct node_machine *machine);
uint64_t node_machine_root_memory(const struct node_machine *machine);
bool node_machine_forwards(const struct node_machine *machine, uint32_t port);

/* False for the benchmarks' baseline, HEDGE_XEN=none: the root zone's Linux alone, with none of our daemons.
 */
bool node_machine_has_xen(void);

/* The settings that the node last started with. */
int node_machine_save(const struct node *node, const struct node_machine *machine, struct err *e);
int node_machine_load(const struct node *node, struct node_machine *machine, struct err *e);

/* Becomes QEMU, in the node's directory, with the socket `link` behind the agent's port. */
int node_machine_exec(const struct node_machine *machine, int link, struct err *e);
