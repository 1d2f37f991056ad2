/* Usage: Xen's figures and the node's, beside what each warden last heard from its zone. No zone is asked. */
#include <sys/stat.h>

#include "daemon/api/api.h"
#include "daemon/job.h"
#include "daemon/network/network.h"
#include "daemon/quotas.h"
#include "daemon/warden-link.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"

/* A warden that takes longer is represented by its previous answer. */
enum { WARDEN_TIMEOUT_MS = 2000 };

struct survey {
    struct rpc_call *call;
    struct zoned *zoned;
    struct watch watch;
    struct timer *deadline;
    struct connection *to_network;
    bool with_disk_traffic;
    Hedge__Net__TrafficList *traffic; /* or NULL */
};

static void add_disks(const struct zone *zone, Hedge__V1__ZoneUsage *usage)
{
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings) {
        scoped_free char *path =
            container->step == STEP_STARTED ? zone_scratch_path(zone, container->slot) : NULL;
        struct stat status;
        if (!path || stat(path, &status) < 0)
            continue;
        Hedge__V1__DiskUsage disk = HEDGE__V1__DISK_USAGE__INIT;
        disk.container = container->info->name;
        disk.bytes = (uint64_t)status.st_blocks * DEV_BSIZE;
        usage->disks = xreallocarray(usage->disks, usage->n_disks + 1, sizeof(void *));
        usage->disks[usage->n_disks++] = message_copy(&disk);
    }
}

static Hedge__V1__ZoneUsage *describe(struct zone *zone, const struct xen_domain *domain,
                                      const struct survey *survey)
{
    const Hedge__Net__TrafficList *traffic = survey->traffic;
    Hedge__V1__ZoneUsage usage = HEDGE__V1__ZONE_USAGE__INIT;
    usage.id = zone->info->id;
    usage.name = zone->info->name;
    usage.cpu_ns = domain->cpu_ns;
    usage.memory_bytes = domain->memory;
    usage.vcpus = domain->vcpus;
    usage.pod_namespace = zone_pod_namespace(zone);
    usage.pod_name = zone_pod_name(zone);
    usage.memory_limit_bytes = zone->info->memory_bytes;
    usage.cpu_limit_millis = zone->info->cpu_millis;
    usage.unresponsive = zone->info->state == ZONE_STATE(UNRESPONSIVE);
    usage.quarantined = zone->info->quarantine != NULL;
    if (survey->with_disk_traffic) {
        xen_count_disk_traffic(domain->id, &usage.disk_read_bytes, &usage.disk_written_bytes);
        quotas_look(zone);
    }
    Hedge__V1__QuotaHits hits = quotas_hits(zone);
    usage.quota_hits = &hits;
    for (size_t i = 0; traffic && i < traffic->n_zones; i++)
        if (text_equal(traffic->zones[i]->zone, usage.id))
            usage.traffic = traffic->zones[i]->traffic;

    Hedge__V1__ContainerUsage rows[ZONE_CONTAINERS_MAX], *pointers[ZONE_CONTAINERS_MAX];
    const Hedge__Idm__Heartbeat *heard = zone->warden.usage;
    usage.reported_containers = pointers;
    if (heard) {
        usage.reported_memory_used = heard->memory_total - MIN(heard->memory_available, heard->memory_total);
        usage.reported_at = heard->heard_at;
        usage.reported_steal_ns = heard->steal_ns;
        usage.reported_traffic = heard->traffic;
    }
    for (size_t i = 0; heard && i < MIN(heard->n_containers, ZONE_CONTAINERS_MAX); i++) {
        const Hedge__Idm__ContainerUsage *reported = heard->containers[i];
        const struct container *container = container_by_number(zone, reported->container);
        if (!container || container_has_exited(container))
            continue;
        Hedge__V1__ContainerUsage *row = pointers[usage.n_reported_containers++] = &rows[i];
        hedge__v1__container_usage__init(row);
        row->name = container->info->name;
        row->cpu_ns = reported->cpu_ns;
        row->memory_bytes = reported->memory_bytes;
        row->processes = reported->processes;
        row->figures = reported->figures;
    }
    Hedge__V1__ZoneUsage *whole = message_copy(&usage);
    add_disks(zone, whole);
    return whole;
}

static void answer(void *owner)
{
    scoped_free struct survey *survey = owner;
    LIST_REMOVE(&survey->watch, siblings);
    timer_cancel(&survey->deadline);
    connection_close(&survey->to_network);
    scoped_message Hedge__Net__TrafficList *traffic = survey->traffic;
    struct xen_domains domains;
    struct err e;
    if (xen_list_domains(survey->zoned->xen, &domains, &e) < 0) {
        rpc_finish(survey->call, &e);
        return;
    }
    scoped_message Hedge__V1__UsageList *list = xcalloc(1, sizeof *list);
    hedge__v1__usage_list__init(list);
    list->time = realtime_ns();
    list->zones = xcalloc(domains.count, sizeof(void *));
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &survey->zoned->zones, siblings) {
        const struct xen_domain *domain =
            zone_is_live(zone) && zone_has_domain(zone) ? xen_domains_find(&domains, &zone->uuid) : NULL;
        if (domain)
            list->zones[list->n_zones++] = describe(zone, domain, survey);
    }
    free(domains.items);
    rpc_reply(survey->call, list);
}

static void answer_if_complete(void *owner)
{
    const struct survey *survey = owner;
    const struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &survey->zoned->zones, siblings)
        if (zone->warden.usage_awaited)
            return;
    if (!survey->to_network)
        answer(owner);
}

static void on_traffic_lost(void *owner)
{
    connection_close(&((struct survey *)owner)->to_network);
    answer_if_complete(owner);
}

static void on_traffic(void *owner, const void *message)
{
    const Hedge__Net__Answer *counted = message;
    if (counted->kind_case == NET_ANSWER(TRAFFIC))
        ((struct survey *)owner)->traffic = message_copy(counted->traffic);
    on_traffic_lost(owner);
}

void api_usage(struct rpc_call *call, const void *message, void *service)
{
    const Hedge__V1__UsageRequest *request = message;
    struct zoned *zoned = service;
    struct survey *survey = xcalloc(1, sizeof *survey);
    *survey = (struct survey){.call = call,
                              .zoned = zoned,
                              .with_disk_traffic = request->with_disk_traffic,
                              .watch = {.changed = answer_if_complete, .owner = survey}};
    LIST_INSERT_HEAD(&zoned->watches, &survey->watch, siblings);
    timer_set(&survey->deadline, zoned->loop, WARDEN_TIMEOUT_MS, answer, survey);
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        if (zone_is_live(zone) && !zone->info->sleep)
            warden_ask_usage(zone);
    static const struct connection_observer observer = {.received = on_traffic, .lost = on_traffic_lost};
    Hedge__Net__Empty empty = HEDGE__NET__EMPTY__INIT;
    struct err ignored; /* then there are no such figures */
    if (!request->without_traffic)
        survey->to_network =
            network_ask(zoned, net_request(TRAFFIC, .traffic = &empty), &observer, survey, &ignored);
    answer_if_complete(survey);
}
