/* Calls that are containerd's to answer. */
#pragma once

#include "cri/cri.h"

/* Answers the call with what containerd says to `request`. The node must have a containerd. */
void forward(struct cri *cri, struct rpc_call *call, const void *request);

/* Likewise, but `concluded` ends the call. If the client goes first, it gets the failure ECANCELED. */
typedef void forward_concluded(struct cri *cri, struct rpc_call *call, void *answer,
                               const struct err *failure);
void forward_then(struct cri *cri, struct rpc_call *call, const void *request, forward_concluded *concluded);

/* What `forward` concludes with. */
forward_concluded forward_answer;
