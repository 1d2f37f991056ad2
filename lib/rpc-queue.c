#include "lib/rpc-queue.h"

struct known_queue {
    struct rpc_queue queue;
    sd_event *loop;
    struct known_queue *next;
};

/* gRPC has no descriptor to poll, so this thread carries its completions to the loop. */
static void *drain(void *argument)
{
    struct rpc_queue *queue = argument;
    for (;;) {
        grpc_event event = grpc_completion_queue_next(queue->grpc, gpr_inf_future(GPR_CLOCK_REALTIME), NULL);
        if (event.type != GRPC_OP_COMPLETE)
            return NULL;
        struct rpc_batch *batch = event.tag;
        batch->ok = event.success;
        mailbox_post(queue->mailbox, &batch->letter);
    }
}

struct rpc_queue *rpc_queue_of(sd_event *loop, struct err *e)
{
    static struct known_queue *all;
    for (struct known_queue *known = all; known; known = known->next)
        if (known->loop == loop)
            return &known->queue;
    struct mailbox *mailbox = mailbox_new(loop, e);
    if (!mailbox)
        return NULL;
    grpc_init();
    struct known_queue made = {
        {grpc_completion_queue_create_for_next(NULL), mailbox}, sd_event_ref(loop), all};
    all = xmemdup(&made, sizeof made);
    return thread_start(drain, &all->queue, e) < 0 ? NULL : &all->queue;
}

void rpc_batch_start(struct rpc_queue *queue, grpc_call *call, struct rpc_batch *batch, const grpc_op *ops,
                     size_t count)
{
    batch->pending = true;
    batch->ok = false;
    if (!call || grpc_call_start_batch(call, ops, count, batch, NULL) != GRPC_CALL_OK)
        mailbox_post(queue->mailbox, &batch->letter);
}
