/* The node as a whole. */
#include "orchestrator/metrics.h"

#include <sys/statvfs.h>

#include "lib/message.h"
#include "orchestrator/drivers/keepers.h"
#include "orchestrator/gpus/gpus.h"
#include "orchestrator/orchestrator.h"

static void of_node(struct exposition *to, const Hedge__V1__NodeStatus *node)
{
    expose_family(to, "xen_info", "The Xen that runs.");
    expose_sample(
        to, labels_of("version", node->xen_version, "patched", node->exclusive_pinning ? "true" : "false"),
        1);
    expose_single(to, "node_cpus", "The machine's CPUs.", node->cpus);
    expose_single(to, "node_memory_bytes", "The machine's memory.", (double)node->memory_bytes);
    expose_single(to, "node_memory_for_zones_bytes", "The memory that there is for zones.",
                  (double)node->zone_memory_bytes);
    expose_single(to, "node_memory_held_bytes", "The memory that zones hold.",
                  (double)node->held_memory_bytes);
    expose_single(to, "node_memory_requested_bytes", "The memory that zones are sure of.",
                  (double)node->requested_memory_bytes);
    expose_single(to, "node_drained", "Whether the node is drained.", node->drained);
    expose_single(to, "zones_running", "Zones that run.", node->running_zones);
    expose_single(to, "zones_stuck", "Stopped zones that could not be cleaned up yet.", node->stuck_zones);
    expose_single(to, "zones_on_superseded_kernels", "Running zones whose kernel has been replaced since.",
                  (double)node->n_superseded_kernel_zones);
    expose_single(to, "zones_on_revoked_kernels", "Running zones whose kernel is revoked.",
                  (double)node->n_revoked_kernel_zones);
}

static void of_pools(struct exposition *to, const Hedge__V1__PoolList *list)
{
    Hedge__V1__Pool **end = list->pools + list->n_pools;
    expose_family(to, "pool_ready_zones", "Warm zones that are ready.");
    for (Hedge__V1__Pool **pool = list->pools; pool < end; pool++)
        expose_sample(to, labels_of("kernel", (*pool)->kernel), (*pool)->ready);
    expose_family(to, "pool_wanted_zones", "Warm zones that there should be.");
    for (Hedge__V1__Pool **pool = list->pools; pool < end; pool++)
        expose_sample(to, labels_of("kernel", (*pool)->kernel), (*pool)->wanted);
    expose_family(to, "pool_hits_total", "Starts that got a warm zone.");
    for (Hedge__V1__Pool **pool = list->pools; pool < end; pool++)
        expose_sample(to, labels_of("kernel", (*pool)->kernel), (double)(*pool)->warm_starts);
    expose_family(to, "pool_misses_total", "Starts that found no warm zone.");
    for (Hedge__V1__Pool **pool = list->pools; pool < end; pool++)
        expose_sample(to, labels_of("kernel", (*pool)->kernel), (double)(*pool)->cold_starts);
}

static void of_disk(struct exposition *to, const char *directory)
{
    struct statvfs disk;
    if (statvfs(directory, &disk) < 0)
        return;
    expose_single(to, "node_disk_bytes", "The size of the state directory's filesystem.",
                  (double)(disk.f_blocks * disk.f_frsize));
    expose_single(to, "node_disk_free_bytes", "What is free there.", (double)(disk.f_bavail * disk.f_frsize));
}

static void ask_zoned(struct exposition *to, const struct settings *settings)
{
    struct err ignored; /* hedge_scrape_complete tells */
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    Hedge__V1__UsageRequest wanted = HEDGE__V1__USAGE_REQUEST__INIT;
    wanted.with_disk_traffic = true;
    scoped_message Hedge__V1__NodeStatus *node =
        daemon_ask_zoned(settings, "Status", &empty, SCRAPE_TIMEOUT_MS, &ignored);
    scoped_message Hedge__V1__PoolList *pools =
        node ? daemon_ask_zoned(settings, "Pools", &empty, SCRAPE_TIMEOUT_MS, &ignored) : NULL;
    scoped_message Hedge__V1__UsageList *usage =
        pools ? daemon_ask_zoned(settings, "Usage", &wanted, SCRAPE_TIMEOUT_MS, &ignored) : NULL;
    if (node)
        of_node(to, node);
    if (pools)
        of_pools(to, pools);
    if (usage)
        metrics_of_zones(to, usage);
    expose_single(to, "scrape_complete", "Whether zoned, being up, gave all of its figures in time.",
                  usage != NULL);
}

char *metrics_gather(const struct settings *settings)
{
    char *text = NULL;
    size_t size = 0;
    struct exposition to = {.out = open_memstream(&text, &size)};
    if (!to.out)
        abort();
    scoped(survey_free) struct survey survey = survey_take(settings, SCRAPE_TIMEOUT_MS);
    metrics_of_daemons(&to, &survey);
    metrics_of_drivers(&to);
    metrics_of_gpus(&to);
    of_disk(&to, settings->state_directory);
    if (survey.reports[ZONED])
        ask_zoned(&to, settings);
    if (fclose(to.out) != 0)
        abort();
    return text;
}
