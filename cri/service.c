#include "cri/calls.h"
#include "cri/events.h"
#include "cri/forward.h"
#include "lib/message.h"
#include "lib/text.h"

struct errand *errand_new(struct cri *cri, struct rpc_call *call, const char *id, const void *request)
{
    struct errand errand = {cri, call, xstrdup(id), request ? message_copy(request) : NULL, 0};
    return xmemdup(&errand, sizeof errand);
}

void errand_free(struct errand **errand)
{
    if (!*errand)
        return;
    free((*errand)->id);
    message_free((*errand)->request);
    free(*errand);
}

bool errand_fail_unless_gone(const struct errand *errand, const struct err *failure)
{
    bool has_failed = failure && failure->code != ENOENT;
    if (has_failed)
        rpc_finish(errand->call, failure);
    return has_failed;
}

/* The calls whose first field is the id of a pod or a container. */
static const struct route {
    const char *method;
    pod_handler *for_pod;
    container_handler *for_container;
    bool is_done_if_unknown;
    cri_handler *for_containerd; /* if there is more to it than forwarding */
} routes[] = {
    {"StopPodSandbox", .for_pod = sandbox_stop, .is_done_if_unknown = true},
    {"RemovePodSandbox", .for_pod = sandbox_remove, .is_done_if_unknown = true},
    {"PodSandboxStatus", .for_pod = sandbox_status},
    {"PodSandboxStats", .for_pod = stats_of_pod},
    {"UpdatePodSandboxResources", .for_pod = sandbox_update},
    {"PortForward", .for_pod = port_forward_url},
    {"CreateContainer", .for_pod = container_create, .for_containerd = container_create_elsewhere},
    {"StartContainer", .for_container = container_start},
    {"StopContainer", .for_container = container_stop, .is_done_if_unknown = true},
    {"RemoveContainer", .for_container = container_remove, .is_done_if_unknown = true},
    {"ContainerStatus", .for_container = container_status},
    {"ContainerStats", .for_container = stats_of_container},
    {"UpdateContainerResources", .for_container = container_update},
    {"ReopenContainerLog", .for_container = container_reopen_log},
    {"CheckpointContainer", .for_container = container_checkpoint},
    {"ExecSync", .for_container = exec_sync},
    {"Exec", .for_container = exec_url},
    {"Attach", .for_container = attach_url},
};

static const char *id_in(const ProtobufCMessage *request)
{
    return *(char *const *)((const char *)request + request->descriptor->fields[0].offset);
}

static void take_unknown_for_done(struct cri *cri, struct rpc_call *call, void *answer,
                                  const struct err *failure)
{
    if (failure && failure->code == ENOENT)
        rpc_reply_empty(call);
    else
        forward_answer(cri, call, answer, failure);
}

static void route_by_id(struct rpc_call *call, const void *request, void *service)
{
    struct cri *cri = service;
    const struct route *route = routes;
    while (!text_equal(route->method, rpc_call_method(call)))
        route++;
    const char *id = id_in(request);
    struct pod *pod = route->for_pod ? pod_find(cri, id) : NULL;
    struct container *container = route->for_pod ? NULL : container_find(cri, id);
    bool may_be_elsewhere = cri->containerd && !id_is_ours(id);
    if (pod && !pod->is_being_created)
        route->for_pod(call, request, pod);
    else if (container)
        route->for_container(call, request, container);
    else if (may_be_elsewhere && route->for_containerd)
        route->for_containerd(call, request, cri);
    else if (may_be_elsewhere)
        forward_then(cri, call, request, route->is_done_if_unknown ? take_unknown_for_done : forward_answer);
    else if (route->is_done_if_unknown)
        rpc_reply_empty(call);
    else
        rpc_refuse(call, ENOENT, "no such %s: %.100s", route->for_pod ? "pod" : "container", id);
}

/* kubelet does not start without an answer. */
static void remember_config(struct cri *cri, struct rpc_call *call, void *answer, const struct err *failure)
{
    static const Runtime__V1__RuntimeConfigResponse no_opinion = RUNTIME__V1__RUNTIME_CONFIG_RESPONSE__INIT;
    if (!failure || failure->code == ENOSYS) {
        message_free(cri->runc_config);
        cri->runc_config = message_copy(answer ?: &no_opinion);
    }
    forward_answer(cri, call, cri->runc_config, cri->runc_config ? NULL : failure);
}

/* Zones are in no cgroup of kubelet's, so its driver is containerd's business alone. */
static void runtime_config(struct rpc_call *call, const void *request, void *service)
{
    struct cri *cri = service;
    if (!cri->containerd)
        rpc_reply_empty(call);
    else if (text_equal(rpc_call_method(call), "RuntimeConfig"))
        forward_then(cri, call, request, remember_config);
    else
        forward(cri, call, request);
}

void runtime_serve(struct cri *cri, struct rpc_server *server)
{
    static const struct rpc_method others[] = {
        {"Version", runtime_version},
        {"Status", runtime_status},
        {"RuntimeConfig", runtime_config},
        {"UpdateRuntimeConfig", runtime_config},
        {"RunPodSandbox", sandbox_run},
        {"ListPodSandbox", list_pods},
        {"ListContainers", list_containers},
        {"ListContainerStats", stats_list_containers},
        {"ListPodSandboxStats", stats_list_pods},
        {"ListMetricDescriptors", metrics_describe},
        {"ListPodSandboxMetrics", metrics_list},
        {"GetContainerEvents", events_subscribe},
    };
    static struct rpc_method methods[COUNT_OF(others) + COUNT_OF(routes) + 1];
    memcpy(methods, others, sizeof others);
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        methods[COUNT_OF(others) + i] = (struct rpc_method){routes[i].method, route_by_id};
    rpc_server_add(server, &runtime__v1__runtime_service__descriptor, methods, cri);
}
