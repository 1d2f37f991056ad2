#include "lib/units.h"
#include "tools/zonectl/json.h"
#include "tools/zonectl/verb.h"

static bool json;

static const struct option_spec options[] = {FORMAT_OPTIONS(&json), {0}};

static void show(const Hedge__V1__NodeStatus *node)
{
    say_line("Xen:           %s, %s", node->xen_version,
             node->exclusive_pinning ? "with Hedge's patches" : "stock");
    say_line("Pinning:       %s",
             node->exclusive_pinning ? "exclusive" : "plain affinity; the root zone still uses pinned CPUs");
    say_line("CPUs:          %u, on %u NUMA node%s", node->cpus, node->numa_nodes,
             node->numa_nodes == 1 ? "" : "s");
    say_line("Pinned CPUs:   %s", *node->pinned_cpus ? node->pinned_cpus : "none");
    say_line("Memory:        %s", size_format(node->memory_bytes).text);
    say_line("Root zone:     %s, %u CPU%s%s", size_format(node->root_zone_memory_bytes).text,
             node->root_zone_cpus, node->root_zone_cpus == 1 ? "" : "s",
             node->root_zone_cpus < node->cpus ? "; Kubernetes counts only these" : "");
    say_line("For zones:     %s, of which %s held and %s requested",
             size_format(node->zone_memory_bytes).text, size_format(node->held_memory_bytes).text,
             size_format(node->requested_memory_bytes).text);
    say_line("Running zones: %u", node->running_zones);
}

static int status(char **operands, struct err *e)
{
    (void)operands;
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    scoped_message Hedge__V1__NodeStatus *node = api_call(ZONES, "Status", &empty, e);
    if (!node)
        return -1;
    if (json)
        print_json(message_json(node));
    else
        show(node);
    return 0;
}

const struct verb status_verb = {
    .name = "status",
    .summary = "Show the node's Xen, CPUs and memory",
    .syntax = {.options = options},
    .run = status,
};
