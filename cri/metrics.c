/* What kubelet serves at /metrics/cadvisor when it takes its statistics from the CRI. A name has one set of
 * labels, so where containerd describes one of ours, its description holds. */
#include "cri/calls.h"
#include "cri/forward.h"
#include "cri/survey.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"

enum kind { CPU, WORKING_SET, MEMORY, ANONYMOUS, WRITTEN, RECEIVED, SENT };

static const struct {
    char *name, *help;
    bool is_counter;
} kinds[] = {
    [CPU] = {"container_cpu_usage_seconds_total", "CPU time used, in whole seconds.", true},
    [WORKING_SET] = {"container_memory_working_set_bytes", "Memory used, without the inactive file cache.",
                     false},
    [MEMORY] = {"container_memory_usage_bytes", "Memory used.", false},
    [ANONYMOUS] = {"container_memory_rss", "Anonymous memory used, in bytes.", false},
    [WRITTEN] = {"container_fs_usage_bytes", "What the container has written to its root filesystem.", false},
    [RECEIVED] = {"container_network_receive_bytes_total", "Bytes that the pod has received.", true},
    [SENT] = {"container_network_transmit_bytes_total", "Bytes that the pod has sent.", true},
};

static Runtime__V1__MetricDescriptor *described_by_containerd(const struct cri *cri, enum kind kind)
{
    for (size_t i = 0; cri->runc_metrics && i < cri->runc_metrics->n_descriptors; i++)
        if (text_equal(cri->runc_metrics->descriptors[i]->name, kinds[kind].name))
            return cri->runc_metrics->descriptors[i];
    return NULL;
}

static Runtime__V1__MetricDescriptor *own_descriptor(struct pool *pool, enum kind kind)
{
    static char *keys[] = {"container", "id", "image", "namespace", "pod"};
    Runtime__V1__MetricDescriptor *descriptor = cri_new(pool, metric_descriptor);
    descriptor->name = kinds[kind].name;
    descriptor->help = kinds[kind].help;
    descriptor->label_keys = keys;
    descriptor->n_label_keys = COUNT_OF(keys);
    return descriptor;
}

static void reply_with_descriptors(struct cri *cri, struct rpc_call *call, void *answer,
                                   const struct err *failure)
{
    (void)failure;
    if (answer) {
        message_free(cri->runc_metrics);
        cri->runc_metrics = message_copy(answer);
    }
    scoped_pool pool = {0};
    Runtime__V1__ListMetricDescriptorsResponse *response = cri_new(&pool, list_metric_descriptors_response);
    for (size_t i = 0; cri->runc_metrics && i < cri->runc_metrics->n_descriptors; i++)
        pool_append(&pool, response, descriptors, cri->runc_metrics->descriptors[i]);
    for (enum kind kind = 0; kind < COUNT_OF(kinds); kind++)
        if (!described_by_containerd(cri, kind))
            pool_append(&pool, response, descriptors, own_descriptor(&pool, kind));
    rpc_reply(call, response);
}

void metrics_describe(struct rpc_call *call, const void *request, void *service)
{
    struct cri *cri = service;
    if (cri->containerd)
        forward_then(cri, call, request, reply_with_descriptors);
    else
        reply_with_descriptors(cri, call, NULL, NULL);
}

struct subject {
    struct pool *pool;
    const struct pod *pod;
    const struct container *container; /* or NULL */
};

static char *label_of(const struct subject *subject, const char *key)
{
    const Hedge__Cri__Pod *pod = subject->pod->record;
    const Hedge__Cri__Container *container = subject->container ? subject->container->record : NULL;
    if (text_equal(key, "id"))
        return container ? container->id : pod->id;
    if (text_equal(key, "pod"))
        return pod->config->metadata->name;
    if (text_equal(key, "namespace"))
        return pod->config->metadata->namespace_;
    if (container && (text_equal(key, "container") || text_equal(key, "name")))
        return container->config->metadata->name;
    if (container && text_equal(key, "image"))
        return container->image_tag;
    return !container && text_equal(key, "interface") ? "eth0" : "";
}

static Runtime__V1__Metric *metric(const struct subject *subject, enum kind kind, uint64_t value)
{
    struct pool *pool = subject->pool;
    const Runtime__V1__MetricDescriptor *descriptor =
        described_by_containerd(subject->pod->cri, kind) ?: own_descriptor(pool, kind);
    Runtime__V1__Metric *made = cri_new(pool, metric);
    made->name = kinds[kind].name;
    made->metric_type =
        kinds[kind].is_counter ? RUNTIME__V1__METRIC_TYPE__COUNTER : RUNTIME__V1__METRIC_TYPE__GAUGE;
    made->value = cri_new(pool, uint64_value);
    made->value->value = value;
    for (size_t i = 0; i < descriptor->n_label_keys; i++)
        pool_append(pool, made, label_values, label_of(subject, descriptor->label_keys[i]));
    return made;
}

static Runtime__V1__ContainerMetrics *measure_container(struct subject subject,
                                                        const Runtime__V1__ContainerStats *stats)
{
    subject.container = container_find(subject.pod->cri, stats->attributes->id);
    const uint64_t values[] = {
        [CPU] = stats->cpu->usage_core_nano_seconds->value / NS_PER_S,
        [WORKING_SET] = stats->memory->working_set_bytes->value,
        [MEMORY] = stats->memory->usage_bytes->value,
        [ANONYMOUS] = stats->memory->rss_bytes->value,
        [WRITTEN] = stats->writable_layer->used_bytes->value,
    };
    Runtime__V1__ContainerMetrics *all = cri_new(subject.pool, container_metrics);
    all->container_id = stats->attributes->id;
    for (enum kind kind = 0; kind < COUNT_OF(values); kind++)
        pool_append(subject.pool, all, metrics, metric(&subject, kind, values[kind]));
    return all;
}

static Runtime__V1__PodSandboxMetrics *measure_pod(struct subject subject,
                                                   const Runtime__V1__LinuxPodSandboxStats *stats)
{
    struct pool *pool = subject.pool;
    Runtime__V1__PodSandboxMetrics *all = cri_new(pool, pod_sandbox_metrics);
    all->pod_sandbox_id = subject.pod->record->id;
    if (stats->network) {
        pool_append(pool, all, metrics,
                    metric(&subject, RECEIVED, stats->network->default_interface->rx_bytes->value));
        pool_append(pool, all, metrics,
                    metric(&subject, SENT, stats->network->default_interface->tx_bytes->value));
    }
    for (size_t i = 0; i < stats->n_containers; i++)
        if (stats->containers[i]->cpu)
            pool_append(pool, all, container_metrics, measure_container(subject, stats->containers[i]));
    return all;
}

static void reply_with_metrics(struct survey *survey)
{
    scoped_pool pool = {0};
    const Runtime__V1__ListPodSandboxMetricsResponse *theirs = survey->theirs;
    Runtime__V1__ListPodSandboxMetricsResponse *response = cri_new(&pool, list_pod_sandbox_metrics_response);
    for (size_t i = 0; theirs && i < theirs->n_pod_metrics; i++)
        pool_append(&pool, response, pod_metrics, theirs->pod_metrics[i]);
    struct pod *pod = NULL;
    TAILQ_FOREACH (pod, &survey->cri->pods, siblings) {
        const Runtime__V1__PodSandboxStats *stats = survey_pod(&pool, survey, pod);
        if (stats)
            pool_append(&pool, response, pod_metrics,
                        measure_pod((struct subject){&pool, pod, NULL}, stats->linux));
    }
    rpc_reply(survey->call, response);
}

void metrics_list(struct rpc_call *call, const void *request, void *service)
{
    survey_start(service, call, request, true, reply_with_metrics);
}
