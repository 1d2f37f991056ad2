/* Linux's network block devices. Each is known by its index, and by the label that it was added with. */
#pragma once

#include "lib/base.h"

/* Returns its index. The kernel keeps the connection. */
int nbd_add(const char *label, int connection, uint64_t size, uint32_t block_size, struct err *e);

/* Returns the index of the one that `link` leads to and is the label of, or -1. The label alone would not do:
 * one that was removed keeps it while it is open. */
int nbd_find(const char *link);

/* For one whose connection has failed. Requests that had no answer are sent again. */
int nbd_reconnect(int index, const char *label, int connection, struct err *e);

int nbd_remove(int index, struct err *e);
