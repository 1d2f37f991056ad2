/* gRPC's completions, delivered on the event loop. A loop's server and peers share one queue. */
#pragma once

#include <grpc/grpc.h>

#include "lib/mailbox.h"

struct rpc_queue {
    grpc_completion_queue *grpc;
    struct mailbox *mailbox;
};

/* A batch that gRPC is working on: its tag on the queue, and its letter to the loop. */
struct rpc_batch {
    struct letter letter;
    bool pending, ok;
};

/* Made at the first call for that loop, and never freed. */
struct rpc_queue *rpc_queue_of(sd_event *loop, struct err *e);

/* A batch that cannot be started is delivered as failed. */
void rpc_batch_start(struct rpc_queue *queue, grpc_call *call, struct rpc_batch *batch, const grpc_op *ops,
                     size_t count);
