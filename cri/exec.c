/* ExecSync, and the calls that answer with the URL of a stream. */
#include "cri/calls.h"
#include "cri/stream/streams.h"
#include "lib/message.h"
#include "lib/text.h"

/* Both streams and the rest of the answer fit the 16 MiB that kubelet takes. More is dropped. */
#define OUTPUT_MAX (8 * MIB - KIB)

struct exec {
    struct rpc_call *call;
    struct rpc_request *request;
    Runtime__V1__ExecSyncResponse response;
    int64_t timeout;
    struct cri *cri;
    char *container;
    uint64_t fingerprint;
};

static void exec_end(struct exec *exec, const struct err *failure)
{
    struct container *container = container_find(exec->cri, exec->container);
    bool has_ended = !failure || (failure->code != ECANCELED && failure->code != EHOSTDOWN);
    /* A probe always has a timeout. Hooks have none, nor has crictl unless it is told. */
    if (container && has_ended && exec->timeout > 0)
        probe_note_result(&container->probes, exec->fingerprint, failure ? -1 : exec->response.exit_code);
    free(exec->container);
    if (failure)
        rpc_finish(exec->call, failure);
    else
        rpc_reply(exec->call, &exec->response);
    rpc_cancel(&exec->request);
    free(exec->response.stdout.data);
    free(exec->response.stderr.data);
    free(exec);
}

static void collect(ProtobufCBinaryData *all, ProtobufCBinaryData piece)
{
    size_t size = MIN(piece.len, OUTPUT_MAX - all->len);
    if (!size)
        return;
    all->data = xreallocarray(all->data, 1, all->len + size);
    memcpy(all->data + all->len, piece.data, size);
    all->len += size;
}

static void end_with_exit(struct exec *exec, const Hedge__V1__Exit *exit)
{
    struct err e = {0};
    if (text_equal(exit->reason, "TimedOut"))
        err_record(&e, ETIMEDOUT, "the command timed out after %lld s", (long long)exec->timeout);
    else if (text_equal(exit->reason, "StartError"))
        err_record(&e, EIO, "%s", exit->message);
    exec->response.exit_code = (int32_t)exit->code;
    exec_end(exec, e.code ? &e : NULL);
}

static void on_output(void *owner, const void *message)
{
    struct exec *exec = owner;
    const Hedge__V1__Output *output = message;
    if (output->kind_case == HEDGE__V1__OUTPUT__KIND_OUTPUT)
        collect(&exec->response.stdout, output->output);
    else if (output->kind_case == HEDGE__V1__OUTPUT__KIND_ERROR_OUTPUT)
        collect(&exec->response.stderr, output->error_output);
    else if (output->kind_case == HEDGE__V1__OUTPUT__KIND_EXIT)
        end_with_exit(exec, output->exit);
}

static void on_ended(void *owner, const struct err *failure)
{
    exec_end(owner, failure ?: &(struct err){EPROTO, "zoned did not say how the command ended"});
}

static void on_cancelled(void *owner)
{
    exec_end(owner, &(struct err){ECANCELED, "cancelled"});
}

void exec_sync(struct rpc_call *call, const void *message, struct container *container)
{
    static const struct rpc_observer observer = {.cancelled = on_cancelled};
    static const struct rpc_listener listener = {.received = on_output, .ended = on_ended};
    const Runtime__V1__ExecSyncRequest *request = message;
    struct err e;
    if (container_check_running(container, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    struct target target = container_target(container);
    scoped_pool pool = {0};
    Hedge__V1__Input *first = hedge_new(&pool, input);
    first->kind_case = HEDGE__V1__INPUT__KIND_EXEC;
    first->exec = hedge_new(&pool, exec_request);
    first->exec->target = target.text;
    first->exec->timeout_ms = (uint32_t)MIN(MAX(request->timeout, 0), UINT32_MAX / 1000) * 1000;
    uint64_t fingerprint = probe_fingerprint(request);
    first->exec->is_probe = probe_has_passed(&container->probes, fingerprint);
    first->exec->process = hedge_new(&pool, process);
    for (size_t i = 0; i < request->n_cmd; i++)
        pool_append(&pool, first->exec->process, args, message_bytes(request->cmd[i]));

    struct exec *exec = xcalloc(1, sizeof *exec);
    *exec = (struct exec){.call = call,
                          .response = RUNTIME__V1__EXEC_SYNC_RESPONSE__INIT,
                          .timeout = request->timeout,
                          .cri = container->pod->cri,
                          .container = xstrdup(container->record->id),
                          .fingerprint = fingerprint};
    rpc_observe(call, &observer, exec);
    rpc_open(&exec->request, on_zones(container->pod->cri, "Exec"), first, false, &listener, exec);
}

/* The three answers are the same on the wire. */
static void reply_with_url(struct rpc_call *call, char *url, const struct err *failure)
{
    Runtime__V1__ExecResponse response = RUNTIME__V1__EXEC_RESPONSE__INIT;
    response.url = url;
    if (url)
        rpc_reply(call, &response);
    else
        rpc_finish(call, failure);
    free(url);
}

void exec_url(struct rpc_call *call, const void *request, struct container *container)
{
    struct err e;
    char *url =
        container_check_running(container, &e) < 0
            ? NULL
            : streams_exec_url(container->pod->cri->streams, container_target(container).text, request, &e);
    reply_with_url(call, url, &e);
}

void attach_url(struct rpc_call *call, const void *request, struct container *container)
{
    struct err e;
    char *url = container_check_running(container, &e) < 0
                    ? NULL
                    : streams_attach_url(container->pod->cri->streams, container_target(container).text,
                                         request, container->record->config->stdin_once, &e);
    reply_with_url(call, url, &e);
}

void port_forward_url(struct rpc_call *call, const void *request, struct pod *pod)
{
    struct err e = {ESRCH, "the pod has stopped"};
    bool is_ready = pod->record->stage == POD_STAGE(READY);
    reply_with_url(
        call, is_ready ? streams_port_forward_url(pod->cri->streams, pod->record->id, request, &e) : NULL,
        &e);
}
