/* The loopback ports at which a zone reaches its endpoints, and its share of a GPU. */
#pragma once

#include "lib/base.h"

/* Does nothing the second time. */
int listeners_open(const uint32_t *ports, size_t count, bool has_gpu_share, struct err *e);

/* `number` is a Dial.listener. Leaves `socket` at -1 if nobody is waiting there. */
int listeners_accept(uint32_t number, int *socket, struct err *e);
