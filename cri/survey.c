#include "cri/survey.h"

#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"

enum { SURVEY_TIMEOUT_MS = 30000 };

static void count_answer(struct survey *survey)
{
    if (--survey->awaited > 0)
        return;
    survey->reply(survey);
    message_free(survey->request);
    message_free(survey->usage);
    message_free(survey->theirs);
    free(survey);
}

static void on_usage(void *owner, void *answer, const struct err *failure)
{
    struct survey *survey = owner;
    survey->usage = failure ? NULL : message_copy(answer);
    count_answer(survey);
}

static void on_theirs(void *owner, void *answer, const struct err *failure)
{
    struct survey *survey = owner;
    survey->theirs = failure ? NULL : message_copy(answer);
    count_answer(survey);
}

static void ask(struct survey *survey, struct rpc_target target, const void *request, rpc_answered *answered)
{
    survey->awaited++;
    target.timeout_ms = SURVEY_TIMEOUT_MS;
    rpc_ask(NULL, target, request, answered, survey);
}

void survey_start(struct cri *cri, struct rpc_call *call, const void *request, bool with_containerd,
                  void (*reply)(struct survey *survey))
{
    struct survey *survey = xcalloc(1, sizeof *survey);
    *survey = (struct survey){
        .cri = cri, .call = call, .request = message_copy(request), .reply = reply, .awaited = 1};
    Hedge__V1__UsageRequest wanted = HEDGE__V1__USAGE_REQUEST__INIT;
    wanted.without_traffic = true;
    if (!TAILQ_EMPTY(&cri->pods))
        ask(survey, on_zones(cri, "Usage"), &wanted, on_usage);
    if (with_containerd && cri->containerd)
        ask(survey, on_containerd(cri, rpc_call_method(call)), request, on_theirs);
    count_answer(survey);
}

static const Hedge__V1__ZoneUsage *usage_of(const struct survey *survey, const struct pod *pod)
{
    for (size_t i = 0; survey->usage && i < survey->usage->n_zones; i++)
        if (text_equal(survey->usage->zones[i]->id, pod->record->id))
            return survey->usage->zones[i];
    return NULL;
}

static Runtime__V1__UInt64Value *number(struct pool *pool, uint64_t value)
{
    Runtime__V1__UInt64Value *boxed = cri_new(pool, uint64_value);
    boxed->value = value;
    return boxed;
}

static Runtime__V1__CpuUsage *describe_cpu(struct pool *pool, struct cpu_rate *rate, uint64_t since,
                                           uint64_t time, uint64_t used_ns)
{
    rate->time = rate->time ?: since;
    /* Readings close together would give a rate that is mostly noise. */
    if (time >= rate->time + NS_PER_S && used_ns >= rate->used_ns) {
        double cores = (double)(used_ns - rate->used_ns) / (double)(time - rate->time);
        *rate = (struct cpu_rate){time, used_ns, (uint64_t)(MIN(cores, 1e6) * (double)NS_PER_S)};
    }
    Runtime__V1__CpuUsage *cpu = cri_new(pool, cpu_usage);
    cpu->timestamp = (int64_t)time;
    cpu->usage_core_nano_seconds = number(pool, used_ns);
    cpu->usage_nano_cores = number(pool, rate->nano_cores);
    return cpu;
}

static Runtime__V1__MemoryUsage *describe_memory(struct pool *pool, uint64_t time, uint64_t used,
                                                 uint64_t limit, const Hedge__V1__ContainerFigures *figures)
{
    Runtime__V1__MemoryUsage *memory = cri_new(pool, memory_usage);
    memory->timestamp = (int64_t)time;
    memory->usage_bytes = number(pool, used);
    memory->working_set_bytes = number(pool, figures->working_set_bytes);
    memory->available_bytes = number(pool, limit - MIN(figures->working_set_bytes, limit));
    memory->rss_bytes = number(pool, figures->anonymous_bytes);
    memory->page_faults = number(pool, figures->page_faults);
    memory->major_page_faults = number(pool, figures->major_page_faults);
    return memory;
}

/* The node's measure binds a zone that lies. The zone's own also has what it has not written out yet. */
static Runtime__V1__FilesystemUsage *describe_layer(struct pool *pool, const struct survey *survey,
                                                    const Hedge__V1__ZoneUsage *zone, const char *name,
                                                    const Hedge__V1__ContainerFigures *reported)
{
    for (size_t i = 0; i < zone->n_disks; i++) {
        if (!text_equal(zone->disks[i]->container, name))
            continue;
        Runtime__V1__FilesystemUsage *layer = cri_new(pool, filesystem_usage);
        layer->timestamp = (int64_t)survey->usage->time;
        layer->fs_id = cri_new(pool, filesystem_identifier);
        layer->fs_id->mountpoint = survey->cri->settings->state_directory;
        layer->used_bytes = number(pool, MAX(zone->disks[i]->bytes, reported ? reported->written_bytes : 0));
        layer->inodes_used = number(pool, reported ? reported->written_files : 0);
        return layer;
    }
    return NULL;
}

Runtime__V1__ContainerStats *survey_container(struct pool *pool, const struct survey *survey,
                                              struct container *container)
{
    const Hedge__Cri__Container *record = container->record;
    Runtime__V1__ContainerStats *stats = cri_new(pool, container_stats);
    stats->attributes = cri_new(pool, container_attributes);
    stats->attributes->id = record->id;
    stats->attributes->metadata = record->config->metadata;
    share(stats->attributes, record->config, labels);
    share(stats->attributes, record->config, annotations);

    const Hedge__V1__ZoneUsage *zone = usage_of(survey, container->pod);
    const Hedge__V1__ContainerUsage *used = NULL;
    for (size_t i = 0; zone && i < zone->n_reported_containers; i++)
        if (text_equal(zone->reported_containers[i]->name, record->name))
            used = zone->reported_containers[i];
    if (zone)
        stats->writable_layer = describe_layer(pool, survey, zone, record->name, used ? used->figures : NULL);
    if (!used || !used->figures)
        return stats;
    uint64_t limit = plan_memory_limit(container_resources(container));
    stats->cpu =
        describe_cpu(pool, &container->rate, (uint64_t)record->started_at, zone->reported_at, used->cpu_ns);
    stats->memory = describe_memory(pool, zone->reported_at, used->memory_bytes,
                                    MIN(limit ?: UINT64_MAX, zone->memory_bytes), used->figures);
    return stats;
}

static Runtime__V1__NetworkUsage *describe_network(struct pool *pool, uint64_t time,
                                                   const Hedge__V1__Traffic *traffic)
{
    Runtime__V1__NetworkUsage *network = cri_new(pool, network_usage);
    Runtime__V1__NetworkInterfaceUsage *interface = network->default_interface =
        cri_new(pool, network_interface_usage);
    network->timestamp = (int64_t)time;
    interface->name = "eth0";
    interface->rx_bytes = number(pool, traffic->received_bytes);
    interface->rx_errors = number(pool, traffic->receive_errors);
    interface->tx_bytes = number(pool, traffic->sent_bytes);
    interface->tx_errors = number(pool, traffic->send_errors);
    return network;
}

/* Its CPU time is Xen's figure, and its memory includes its kernel's. */
static void describe_zone(struct pool *pool, const struct survey *survey, struct pod *pod,
                          const Hedge__V1__ZoneUsage *zone, Runtime__V1__LinuxPodSandboxStats *linux)
{
    Hedge__V1__ContainerFigures total = HEDGE__V1__CONTAINER_FIGURES__INIT;
    uint64_t processes = 0, used = 0, time = zone->reported_at ?: survey->usage->time;
    for (size_t i = 0; i < zone->n_reported_containers; i++) {
        const Hedge__V1__ContainerUsage *container = zone->reported_containers[i];
        processes += container->processes;
        used += container->memory_bytes;
        if (!container->figures)
            continue;
        total.working_set_bytes += container->figures->working_set_bytes;
        total.anonymous_bytes += container->figures->anonymous_bytes;
        total.page_faults += container->figures->page_faults;
        total.major_page_faults += container->figures->major_page_faults;
    }
    total.working_set_bytes =
        MIN(MAX(total.working_set_bytes, zone->reported_memory_used), zone->memory_bytes);
    linux->cpu =
        describe_cpu(pool, &pod->rate, (uint64_t)pod->record->created_at, survey->usage->time, zone->cpu_ns);
    linux->memory = describe_memory(pool, time, MIN(MAX(used, total.working_set_bytes), zone->memory_bytes),
                                    zone->memory_bytes, &total);
    linux->process = cri_new(pool, process_usage);
    linux->process->timestamp = (int64_t)time;
    linux->process->process_count = number(pool, processes);
    if (zone->reported_traffic)
        linux->network = describe_network(pool, time, zone->reported_traffic);
}

Runtime__V1__PodSandboxStats *survey_pod(struct pool *pool, const struct survey *survey, struct pod *pod)
{
    const Hedge__V1__ZoneUsage *zone = pod->is_being_created ? NULL : usage_of(survey, pod);
    if (!zone)
        return NULL;
    Runtime__V1__PodSandboxStats *stats = cri_new(pool, pod_sandbox_stats);
    stats->attributes = cri_new(pool, pod_sandbox_attributes);
    stats->attributes->id = pod->record->id;
    stats->attributes->metadata = pod->record->config->metadata;
    share(stats->attributes, pod->record->config, labels);
    share(stats->attributes, pod->record->config, annotations);
    stats->linux = cri_new(pool, linux_pod_sandbox_stats);
    describe_zone(pool, survey, pod, zone, stats->linux);
    struct container *container = NULL;
    TAILQ_FOREACH (container, &pod->containers, siblings) {
        Runtime__V1__ContainerStats *entry = survey_container(pool, survey, container);
        if (entry->writable_layer)
            pool_append(pool, stats->linux, containers, entry);
    }
    return stats;
}
