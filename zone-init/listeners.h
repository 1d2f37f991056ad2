/* The loopback ports at which a zone without a network reaches its endpoints. */
#pragma once

#include "lib/base.h"

/* Does nothing the second time. */
int listeners_open(const uint32_t *ports, size_t count, struct err *e);

/* `number` counts from 1. Leaves `socket` at -1 if nobody is waiting there. */
int listeners_accept(uint32_t number, int *socket, struct err *e);
