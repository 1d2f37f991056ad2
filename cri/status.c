/* Version and Status. A runtime that is not ready stops kubelet's work on every pod, so it is ready while it
 * can serve either kind. */
#include "cri/accounting.h"
#include "cri/calls.h"
#include "lib/connection.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/timer.h"
#include "network/zone-net.h"

enum { ANSWER_TIMEOUT_MS = 10000, NETWORK_ANSWER_MAX = 64 * 1024 };

void runtime_version(struct rpc_call *call, const void *request, void *service)
{
    (void)request, (void)service;
    Runtime__V1__VersionResponse response = RUNTIME__V1__VERSION_RESPONSE__INIT;
    response.version = "0.1.0"; /* of the CRI, and all that kubelet accepts */
    response.runtime_name = "hedge";
    response.runtime_version = HEDGE_VERSION;
    response.runtime_api_version = "v1";
    rpc_reply(call, &response);
}

struct inquiry {
    struct cri *cri;
    struct rpc_call *call;
    struct rpc_request *to_containerd;
    struct connection *to_network;
    struct timer *deadline;
    struct err containerd, network; /* what is wrong with each */
};

static Runtime__V1__RuntimeCondition *condition(struct pool *pool, char *type, char *reason,
                                                const char *problem)
{
    Runtime__V1__RuntimeCondition *made = cri_new(pool, runtime_condition);
    made->type = type;
    made->status = !problem;
    if (problem) {
        made->reason = reason;
        made->message = text_make_printable(pool_keep(pool, xstrdup(problem)));
    }
    return made;
}

/* NULL if containerd says that all is well. */
static char *problem_of_containerd(struct inquiry *inquiry, const char *type)
{
    const Runtime__V1__StatusResponse *theirs = inquiry->cri->runc_status;
    if (inquiry->containerd.code)
        return inquiry->containerd.text;
    for (size_t i = 0; theirs->status && i < theirs->status->n_conditions; i++)
        if (text_equal(theirs->status->conditions[i]->type, type))
            return theirs->status->conditions[i]->status ? NULL : theirs->status->conditions[i]->message;
    return "containerd does not say";
}

static Runtime__V1__RuntimeStatus *describe_conditions(struct pool *pool, struct inquiry *inquiry)
{
    char *zones = inquiry->cri->hears_zoned ? NULL : "zoned does not answer";
    char *runc = problem_of_containerd(inquiry, "RuntimeReady");
    /* Both read the same CNI configuration, so either's word will do. */
    char *network = inquiry->network.code && problem_of_containerd(inquiry, "NetworkReady")
                        ? inquiry->network.text
                        : NULL;
    Runtime__V1__RuntimeStatus *status = cri_new(pool, runtime_status);
    pool_append(pool, status, conditions,
                condition(pool, "RuntimeReady", "ZonedIsDown", runc ? zones : NULL));
    pool_append(pool, status, conditions, condition(pool, "NetworkReady", "NetworkPluginNotReady", network));
    pool_append(pool, status, conditions, condition(pool, "ZonesReady", "ZonedIsDown", zones));
    if (inquiry->cri->containerd)
        pool_append(pool, status, conditions, condition(pool, "ContainerdReady", "ContainerdIsDown", runc));
    return status;
}

static void add_handler(struct pool *pool, Runtime__V1__StatusResponse *response, char *name, bool has_zones)
{
    Runtime__V1__RuntimeHandler *handler = cri_new(pool, runtime_handler);
    handler->name = name;
    handler->features = cri_new(pool, runtime_handler_features);
    handler->features->recursive_read_only_mounts = handler->features->user_namespaces = has_zones;
    pool_append(pool, response, runtime_handlers, handler);
}

static void describe_features(struct pool *pool, const struct cri *cri, Runtime__V1__StatusResponse *response)
{
    const Runtime__V1__StatusResponse *theirs = cri->runc_status;
    response->features = cri_new(pool, runtime_features);
    if (theirs && theirs->features)
        *response->features = *theirs->features;
    response->features->supplemental_groups_policy = true;
    if (theirs)
        share(response, theirs, info);
    for (size_t i = 0; theirs && i < theirs->n_runtime_handlers; i++)
        pool_append(pool, response, runtime_handlers, theirs->runtime_handlers[i]);
    /* A containerd that lists no handlers has none of their features. */
    if (!response->n_runtime_handlers)
        add_handler(pool, response, "", !cri->containerd);
    add_handler(pool, response, "hedge", true);
    add_handler(pool, response, "edera", true);
}

static void reply_if_complete(struct inquiry *inquiry)
{
    if (inquiry->to_containerd || inquiry->to_network)
        return;
    scoped_pool pool = {0};
    Runtime__V1__StatusResponse *response = cri_new(&pool, status_response);
    response->status = describe_conditions(&pool, inquiry);
    describe_features(&pool, inquiry->cri, response);
    rpc_reply(inquiry->call, response);
    timer_cancel(&inquiry->deadline);
    free(inquiry);
}

static void on_containerd_status(void *owner, void *answer, const struct err *failure)
{
    struct inquiry *inquiry = owner;
    inquiry->containerd = failure ? *failure : (struct err){0};
    if (answer) {
        message_free(inquiry->cri->runc_status);
        inquiry->cri->runc_status = message_copy(answer);
    }
    reply_if_complete(inquiry);
}

static void on_network_lost(void *owner)
{
    struct inquiry *inquiry = owner;
    connection_close(&inquiry->to_network);
    reply_if_complete(inquiry);
}

static void on_network_status(void *owner, const void *message)
{
    struct inquiry *inquiry = owner;
    const Hedge__Net__Answer *answer = message;
    inquiry->network = (struct err){0};
    if (answer->kind_case == HEDGE__NET__ANSWER__KIND_FAILURE)
        err_record(&inquiry->network, EIO, "%s", answer->failure->text);
    on_network_lost(inquiry);
}

static void ask_network(struct inquiry *inquiry)
{
    static const struct connection_observer observer = {.received = on_network_status,
                                                        .lost = on_network_lost};
    struct cri *cri = inquiry->cri;
    scoped_free char *path = xasprintf("%s/" ZONE_NET_SOCKET, cri->settings->runtime_directory);
    struct err ignored;
    inquiry->to_network = connection_open(cri->loop, path, &hedge__net__answer__descriptor,
                                          NETWORK_ANSWER_MAX, &observer, inquiry, &ignored);
    if (!inquiry->to_network)
        return;
    Hedge__Net__Request request = HEDGE__NET__REQUEST__INIT;
    request.kind_case = HEDGE__NET__REQUEST__KIND_STATUS;
    request.status = &(Hedge__Net__Empty)HEDGE__NET__EMPTY__INIT;
    connection_send(inquiry->to_network, &request);
    timer_set(&inquiry->deadline, cri->loop, ANSWER_TIMEOUT_MS, on_network_lost, inquiry);
}

void runtime_status(struct rpc_call *call, const void *request, void *service)
{
    struct cri *cri = service;
    struct inquiry *inquiry = xcalloc(1, sizeof *inquiry);
    *inquiry = (struct inquiry){.cri = cri,
                                .call = call,
                                .containerd = {ENOENT, "the node has no containerd"},
                                .network = {EHOSTDOWN, "zone-net does not answer"}};
    accounting_cap_runc_pods(cri, NULL);
    ask_network(inquiry);
    if (cri->containerd) {
        struct rpc_target target = on_containerd(cri, "Status");
        target.timeout_ms = ANSWER_TIMEOUT_MS;
        rpc_ask(&inquiry->to_containerd, target, request, on_containerd_status, inquiry);
    }
    reply_if_complete(inquiry);
}
