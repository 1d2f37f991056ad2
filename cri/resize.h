/* A pod's zone follows the pod's resources. */
#pragma once

#include "cri/calls.h"

/* If the container's new limits need a larger zone, makes it so, calls `again` with the same request, and
 * returns true. kubelet resizes the pod first, but goes on if that fails, and other clients never do. */
bool resize_to_fit(struct container *container, const Runtime__V1__LinuxContainerResources *limits,
                   struct rpc_call *call, const void *request, container_handler *again);
