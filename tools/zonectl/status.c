#include "lib/text-append.h"
#include "lib/units.h"
#include "orchestrator/daemons.h"
#include "tools/zonectl/format.h"
#include "tools/zonectl/json.h"
#include "tools/zonectl/table.h"
#include "tools/zonectl/verb.h"

static bool json;

static const struct option_spec options[] = {FORMAT_OPTIONS(&json), {0}};

static void show_zones(const char *heading, char *const *names, size_t count)
{
    enum { NAMES_SHOWN = 10 };
    scoped_free char *list = NULL;
    for (size_t i = 0; i < MIN(count, NAMES_SHOWN); i++)
        text_append(&list, "%s%s", i ? ", " : "", names[i]);
    if (count > NAMES_SHOWN)
        text_append(&list, " and %zu more", count - NAMES_SHOWN);
    if (count)
        say_line("%s: %s", heading, list);
}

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
    say_line("Running zones: %u%s", node->running_zones, node->drained ? "; the node is drained" : "");
    show_zones("On a superseded kernel", node->superseded_kernel_zones, node->n_superseded_kernel_zones);
    show_zones("On a revoked kernel", node->revoked_kernel_zones, node->n_revoked_kernel_zones);
}

static void show_services(const Hedge__V1__ServiceList *list)
{
    scoped(table_free) struct table table =
        table_make((const char *[]){"SERVICE", "VERSION", "RELEASE", "STATE", NULL});
    for (size_t i = 0; i < list->n_services; i++) {
        const Hedge__V1__Service *service = list->services[i];
        table_add(&table, "%s", service->name);
        table_add(&table, "%s", *service->version ? service->version : "-");
        table_add(&table, "%s", *service->release ? service->release : "-");
        if (service->healthy)
            table_add(&table, "Up %s%s%s", format_age(service->started_at, realtime_ns()).text,
                      *service->configuration_problem ? "; rejected " : "", service->configuration_problem);
        else
            table_add(&table, "Down: %s", service->problem);
    }
    table_print(&table);
    if (*list->pending_release)
        say_line("Release %s is installed; \"zonectl upgrade\" moves the daemons to it.",
                 list->pending_release);
    if (list->xen_fell_back)
        say_line("The installed Xen failed to boot; \"hedge-boot retry\" tries it at the next boot.");
    else if (list->reboot_pending)
        say_line("A reboot is pending: the installed Xen is not the one that runs.");
}

static void show_json(const Hedge__V1__NodeStatus *node, const Hedge__V1__ServiceList *services)
{
    json_t *all = node ? message_json(node) : json_object();
    if (services)
        json_object_update_new(all, message_json(services));
    print_json(all);
}

static int status(char **operands, struct err *e)
{
    (void)operands;
    struct err absence;
    scoped_message Hedge__V1__ServiceList *services = api_ask_orchestrator("Services", &absence);
    bool is_well = services != NULL;
    for (size_t i = 0; services && i < services->n_services; i++)
        is_well &= services->services[i]->healthy;
    /* One that hangs would keep us waiting. */
    bool asks_zoned = !services || services->n_services <= ZONED || services->services[ZONED]->healthy;
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    scoped_message Hedge__V1__NodeStatus *node = asks_zoned ? api_call(ZONES, "Status", &empty, e) : NULL;
    if (asks_zoned && !node)
        return -1;
    if (json)
        show_json(node, services);
    if (!json && node)
        show(node);
    if (!json && node && services)
        say("\n");
    if (!json && services)
        show_services(services);
    if (!services)
        complain("%s", absence.text);
    return !is_well;
}

const struct verb status_verb = {
    .name = "status",
    .summary = "Show the node's Xen, capacity and services",
    .details = "It exits with 1 if a service is not healthy.",
    .syntax = {.options = options},
    .run = status,
};
