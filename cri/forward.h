/* Calls that are containerd's to answer. */
#pragma once

#include "cri/cri.h"

/* Answers the call with what containerd says to `request`. The node must have a containerd. */
void forward(struct cri *cri, struct rpc_call *call, const void *request);
