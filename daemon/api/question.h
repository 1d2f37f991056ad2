/* Calls that put one request about a container to its zone, and pass on the answer. */
#pragma once

#include "daemon/api/api.h"

/* It is no failure if the zone stops meanwhile. */
void question_signal(struct rpc_call *call, struct container *container, uint32_t number);
