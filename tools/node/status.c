#include "tools/node/status.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/units.h"
#include "tools/node/machine.h"

/* A node's name needs no escaping. */
static void print_json(const struct node *node, pid_t relay, const struct node_machine *machine)
{
    printf("{\"name\": \"%s\", \"state\": \"%s\"", node->name, relay ? "up" : "down");
    if (relay) {
        printf(", \"pid\": %d, \"accelerator\": \"%s\", \"cpus\": %" PRIu64 ", \"memory\": %" PRIu64
               ", \"root_zone_memory\": %" PRIu64 ", \"offline\": %s, \"forwards\": [",
               relay, machine->kvm ? "kvm" : "tcg", machine->cpus, machine->memory,
               node_machine_root_memory(machine), machine->offline ? "true" : "false");
        for (size_t i = 0; i < machine->forward_count; i++)
            printf("%s%u", i ? ", " : "", machine->forwards[i]);
        printf("]");
    }
    printf("}\n");
}

static void print_text(const struct node *node, pid_t relay, const struct node_machine *machine)
{
    printf("Node:         %s\nState:        %s\n", node->name, relay ? "up" : "down");
    if (relay) {
        printf("Accelerator:  %s\n", machine->kvm ? "kvm" : "tcg (emulation)");
        printf("CPUs:         %" PRIu64 "\n", machine->cpus);
        printf("Memory:       %s, of which the root zone has %s\n", size_format(machine->memory).text,
               size_format(node_machine_root_memory(machine)).text);
        printf("Network:      %s\n", machine->offline ? "offline" : "online");
        for (size_t i = 0; i < machine->forward_count; i++)
            printf("Forward:      127.0.0.1:%u\n", machine->forwards[i]);
    }
    if (node_exists(node))
        printf("Directory:    %s\n", node->directory);
}

int node_status(const struct node *node, bool json, struct err *e)
{
    struct node_machine machine = {0};
    pid_t relay = node_relay_pid(node, e);
    if (relay < 0 || (relay && node_machine_load(node, &machine, e) < 0))
        return -1;
    (json ? print_json : print_text)(node, relay, &machine);
    return relay ? 0 : 1;
}
