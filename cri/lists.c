/* The lists that kubelet asks for each second. To leave a pod out says that it has gone, and an error stalls
 * every pod, so while containerd does not answer, its last answer stands in. */
#include "cri/calls.h"
#include "cri/describe.h"
#include "cri/forward.h"
#include "lib/message.h"
#include "lib/units.h"

enum { CONTAINERD_TIMEOUT_MS = 10000 };

/* Pods reach containerd through us, so one that has none is asked only this often. */
#define EMPTY_FOR_NS (10 * NS_PER_S)

struct listing {
    struct cri *cri;
    struct rpc_call *call;
    void *filter;
    uint64_t starts_ended;
};

static bool takes_pod(const Runtime__V1__PodSandboxFilter *filter, const Runtime__V1__PodSandbox *pod)
{
    return !filter ||
           (filter_takes_id(filter->id, pod->id) && (!filter->state || filter->state->state == pod->state) &&
            filter_takes_labels_of(filter, pod));
}

static bool takes_container(const Runtime__V1__ContainerFilter *filter,
                            const Runtime__V1__Container *container)
{
    return !filter || (filter_takes_id(filter->id, container->id) &&
                       filter_takes_id(filter->pod_sandbox_id, container->pod_sandbox_id) &&
                       (!filter->state || filter->state->state == container->state) &&
                       filter_takes_labels_of(filter, container));
}

/* `theirs` may be NULL, and is `filtered` if containerd has applied the filter. */
static void reply_with_pods(struct cri *cri, struct rpc_call *call,
                            const Runtime__V1__PodSandboxFilter *filter,
                            const Runtime__V1__ListPodSandboxResponse *theirs, bool filtered)
{
    scoped_pool pool = {0};
    Runtime__V1__ListPodSandboxResponse *response = cri_new(&pool, list_pod_sandbox_response);
    for (size_t i = 0; theirs && i < theirs->n_items; i++)
        if (filtered || takes_pod(filter, theirs->items[i]))
            pool_append(&pool, response, items, theirs->items[i]);
    const struct pod *pod = NULL;
    TAILQ_FOREACH (pod, &cri->pods, siblings) {
        Runtime__V1__PodSandbox *entry = describe_pod(&pool, pod);
        if (!pod->is_being_created && takes_pod(filter, entry))
            pool_append(&pool, response, items, entry);
    }
    rpc_reply(call, response);
}

static void reply_with_containers(struct cri *cri, struct rpc_call *call,
                                  const Runtime__V1__ContainerFilter *filter,
                                  const Runtime__V1__ListContainersResponse *theirs, bool filtered)
{
    scoped_pool pool = {0};
    Runtime__V1__ListContainersResponse *response = cri_new(&pool, list_containers_response);
    for (size_t i = 0; theirs && i < theirs->n_containers; i++)
        if (filtered || takes_container(filter, theirs->containers[i]))
            pool_append(&pool, response, containers, theirs->containers[i]);
    const struct pod *pod = NULL;
    const struct container *container = NULL;
    TAILQ_FOREACH (pod, &cri->pods, siblings)
        TAILQ_FOREACH (container, &pod->containers, siblings) {
            Runtime__V1__Container *entry = describe_container(&pool, container);
            if (takes_container(filter, entry))
                pool_append(&pool, response, containers, entry);
        }
    rpc_reply(call, response);
}

static void listing_free(struct listing **listing)
{
    message_free((*listing)->filter);
    free(*listing);
}

static bool is_whole(const struct listing *listing)
{
    return !listing->filter || protobuf_c_message_get_packed_size(listing->filter) == 0;
}

static void fail_unheard(struct rpc_call *call, const struct err *failure)
{
    rpc_refuse(call, failure->code,
               "%s (a node without containerd needs \"kubernetes.containerd: none\" in hedge.yaml)",
               failure->text);
}

static void on_pods(void *owner, void *answer, const struct err *failure)
{
    scoped(listing_free) struct listing *listing = owner;
    struct cri *cri = listing->cri;
    if (answer && is_whole(listing)) {
        message_free(cri->runc_pods);
        cri->runc_pods = message_copy(answer);
        if (!cri->runc_pods->n_items && cri->runc_starts_begun == listing->starts_ended) {
            cri->runc_empty_until = monotonic_ns() + EMPTY_FOR_NS;
            message_free(cri->runc_containers);
            cri->runc_containers = message_copy(
                &(Runtime__V1__ListContainersResponse)RUNTIME__V1__LIST_CONTAINERS_RESPONSE__INIT);
        }
    }
    if (failure && !cri->runc_pods)
        fail_unheard(listing->call, failure);
    else
        reply_with_pods(cri, listing->call, listing->filter, answer ?: cri->runc_pods, answer != NULL);
}

static void on_containers(void *owner, void *answer, const struct err *failure)
{
    scoped(listing_free) struct listing *listing = owner;
    struct cri *cri = listing->cri;
    if (answer && is_whole(listing)) {
        message_free(cri->runc_containers);
        cri->runc_containers = message_copy(answer);
    }
    if (failure && !cri->runc_containers)
        fail_unheard(listing->call, failure);
    else
        reply_with_containers(cri, listing->call, listing->filter, answer ?: cri->runc_containers,
                              answer != NULL);
}

static bool may_have_runc_pods(const struct cri *cri)
{
    return cri->containerd && monotonic_ns() >= cri->runc_empty_until;
}

static void ask_containerd(struct cri *cri, struct rpc_call *call, const void *request, const void *filter,
                           rpc_answered *answered)
{
    struct listing listing = {cri, call, filter ? message_copy(filter) : NULL, cri->runc_starts_ended};
    struct rpc_target target = on_containerd(cri, rpc_call_method(call));
    target.timeout_ms = CONTAINERD_TIMEOUT_MS;
    rpc_ask(NULL, target, request, answered, xmemdup(&listing, sizeof listing));
}

void list_pods(struct rpc_call *call, const void *request, void *service)
{
    const Runtime__V1__PodSandboxFilter *filter =
        ((const Runtime__V1__ListPodSandboxRequest *)request)->filter;
    if (may_have_runc_pods(service) && !(filter && id_is_ours(filter->id)))
        ask_containerd(service, call, request, filter, on_pods);
    else
        reply_with_pods(service, call, filter, NULL, false);
}

void list_containers(struct rpc_call *call, const void *request, void *service)
{
    const Runtime__V1__ContainerFilter *filter =
        ((const Runtime__V1__ListContainersRequest *)request)->filter;
    if (may_have_runc_pods(service) &&
        !(filter && (id_is_ours(filter->id) || id_is_ours(filter->pod_sandbox_id))))
        ask_containerd(service, call, request, filter, on_containers);
    else
        reply_with_containers(service, call, filter, NULL, false);
}

static void on_run_ended(struct cri *cri, struct rpc_call *call, void *answer, const struct err *failure)
{
    cri->runc_starts_ended++;
    forward_answer(cri, call, answer, failure);
}

void list_forward_run(struct rpc_call *call, const void *request, void *service)
{
    struct cri *cri = service;
    if (!cri->containerd) {
        rpc_refuse(call, EINVAL, "this node runs pods only in zones: give the pod runtimeClassName: hedge");
        return;
    }
    cri->runc_starts_begun++;
    cri->runc_empty_until = 0;
    forward_then(cri, call, request, on_run_ended);
}
