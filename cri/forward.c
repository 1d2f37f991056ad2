#include "cri/forward.h"

struct forwarding {
    struct cri *cri;
    struct rpc_call *call;
    struct rpc_request *request;
    forward_concluded *concluded;
};

static void on_answer(void *owner, void *answer, const struct err *failure)
{
    scoped_free struct forwarding *forwarding = owner;
    forwarding->concluded(forwarding->cri, forwarding->call, answer, failure);
}

static void on_cancelled(void *owner)
{
    struct forwarding *forwarding = owner;
    rpc_cancel(&forwarding->request);
    on_answer(forwarding, NULL, &(struct err){ECANCELED, "cancelled"});
}

void forward_then(struct cri *cri, struct rpc_call *call, const void *request, forward_concluded *concluded)
{
    static const struct rpc_observer observer = {.cancelled = on_cancelled};
    struct forwarding *forwarding = xcalloc(1, sizeof *forwarding);
    *forwarding = (struct forwarding){.cri = cri, .call = call, .concluded = concluded};
    rpc_observe(call, &observer, forwarding);
    struct rpc_target target = {cri->containerd, rpc_call_service(call), rpc_call_method(call), 0};
    rpc_ask(&forwarding->request, target, request, on_answer, forwarding);
}

void forward_answer(struct cri *cri, struct rpc_call *call, void *answer, const struct err *failure)
{
    (void)cri;
    if (failure)
        rpc_finish(call, failure);
    else
        rpc_reply(call, answer);
}

void forward(struct cri *cri, struct rpc_call *call, const void *request)
{
    forward_then(cri, call, request, forward_answer);
}
