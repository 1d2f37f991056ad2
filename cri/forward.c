#include "cri/forward.h"

struct forwarding {
    struct rpc_call *call;
    struct rpc_request *request;
};

static void on_answer(void *owner, void *answer, const struct err *failure)
{
    scoped_free struct forwarding *forwarding = owner;
    if (failure)
        rpc_finish(forwarding->call, failure);
    else
        rpc_reply(forwarding->call, answer);
}

static void on_cancelled(void *owner)
{
    scoped_free struct forwarding *forwarding = owner;
    rpc_cancel(&forwarding->request);
    rpc_refuse(forwarding->call, ECANCELED, "cancelled");
}

void forward(struct cri *cri, struct rpc_call *call, const void *request)
{
    static const struct rpc_observer observer = {.cancelled = on_cancelled};
    struct forwarding *forwarding = xcalloc(1, sizeof *forwarding);
    forwarding->call = call;
    rpc_observe(call, &observer, forwarding);
    struct rpc_target target = {cri->containerd, rpc_call_service(call), rpc_call_method(call), 0};
    rpc_ask(&forwarding->request, target, request, on_answer, forwarding);
}
