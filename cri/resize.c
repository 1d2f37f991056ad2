#include "cri/resize.h"

#include "cri/accounting.h"
#include "cri/store.h"
#include "lib/message.h"

struct resizing {
    struct errand *errand; /* its id is the pod's */
    Runtime__V1__LinuxContainerResources *resources;
    char *container_id;
    container_handler *again; /* or NULL */
};

static const Runtime__V1__LinuxContainerResources *pod_resources(const struct pod *pod)
{
    return pod->record->config->linux ? pod->record->config->linux->resources : NULL;
}

static uint64_t largest_memory_limit(const struct pod *pod)
{
    return MAX(pod->record->largest_memory_limit, plan_memory_limit(pod_resources(pod)));
}

static void record_size(struct pod *pod, struct resizing *resizing, const Hedge__V1__Zone *zone)
{
    Hedge__Cri__Pod *record = pod->record;
    record->largest_memory_limit = largest_memory_limit(pod);
    record->memory_bytes = zone->memory_bytes;
    record->cpu_millis = zone->cpu_millis;
    record->config->linux =
        record->config->linux
            ?: message_copy(&(Runtime__V1__LinuxPodSandboxConfig)RUNTIME__V1__LINUX_POD_SANDBOX_CONFIG__INIT);
    message_free(record->config->linux->resources);
    record->config->linux->resources = pointer_take(resizing->resources);
    store_note_pod(pod);
}

static void on_resized(void *owner, void *answer, const struct err *failure)
{
    scoped_free struct resizing *resizing = owner;
    scoped_errand *errand = resizing->errand;
    scoped_free char *container_id = resizing->container_id;
    struct pod *pod = pod_find(errand->cri, errand->id);
    if (pod && !failure)
        record_size(pod, resizing, answer);
    message_free(resizing->resources);
    struct container *container = container_id ? container_find(errand->cri, container_id) : NULL;
    if (failure)
        rpc_finish(errand->call, failure);
    else if (!resizing->again)
        rpc_reply_empty(errand->call);
    else if (container)
        resizing->again(errand->call, errand->request, container);
    else
        rpc_refuse(errand->call, ENOENT, "the container was removed meanwhile");
}

/* `resizing` lacks its resources. */
static void resize(struct pod *pod, const Runtime__V1__LinuxContainerResources *resources,
                   struct resizing resizing)
{
    struct plan_bounds bounds = accounting_pod_bounds(pod->record->config);
    bounds.largest_memory_limit = largest_memory_limit(pod);
    scoped_pool pool = {0};
    struct err e;
    Hedge__V1__ResizeRequest *size =
        plan_size(&pool, pod->cri->settings, bounds, pod->record->config, resources, &e);
    resizing.resources = message_copy(resources);
    struct resizing *kept = xmemdup(&resizing, sizeof resizing);
    if (!size) {
        on_resized(kept, NULL, &e);
        return;
    }
    size->zone = pod->record->id;
    rpc_ask(NULL, on_zones(pod->cri, "Resize"), size, on_resized, kept);
}

void sandbox_update(struct rpc_call *call, const void *message, struct pod *pod)
{
    const Runtime__V1__UpdatePodSandboxResourcesRequest *request = message;
    if (request->resources)
        resize(pod, request->resources,
               (struct resizing){errand_new(pod->cri, call, pod->record->id, NULL), .again = NULL});
    else
        rpc_reply_empty(call);
}

/* What the pod's other containers may use. It counts only against a limit that grows. */
static uint64_t memory_taken(const struct container *growing,
                             const Runtime__V1__LinuxContainerResources *wanted)
{
    uint64_t taken = 0;
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &growing->pod->containers, siblings)
        if (container != growing && container_may_run(container))
            taken += MIN(plan_memory_limit(container_resources(container)), INT64_MAX - taken);
    return plan_memory_limit(wanted) > plan_memory_limit(container_resources(growing)) ? taken : 0;
}

bool resize_to_fit(struct container *container, const Runtime__V1__LinuxContainerResources *limits,
                   struct rpc_call *call, const void *request, container_handler *again)
{
    struct pod *pod = container->pod;
    const Runtime__V1__LinuxContainerResources *current = pod_resources(pod);
    if (!current || !limits)
        return false;
    Runtime__V1__LinuxContainerResources needed = *current;
    uint64_t memory = MIN(plan_memory_limit(limits) + memory_taken(container, limits), INT64_MAX);
    bool needs_memory = plan_memory_limit(current) && memory > plan_memory_limit(current);
    bool needs_cpu = plan_cpu_millis(current) && plan_cpu_millis(limits) > plan_cpu_millis(current);
    if (!needs_memory && !needs_cpu)
        return false;
    if (needs_memory)
        needed.memory_limit_in_bytes = (int64_t)memory;
    if (needs_cpu) {
        needed.cpu_quota = limits->cpu_quota;
        needed.cpu_period = limits->cpu_period;
    }
    resize(pod, &needed,
           (struct resizing){errand_new(pod->cri, call, pod->record->id, request),
                             .container_id = xstrdup(container->record->id), .again = again});
    return true;
}
