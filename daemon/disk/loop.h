#pragma once

#include <sys/types.h>

#include "lib/base.h"

struct loop {
    dev_t device;
    uint64_t size;
};

/* Shows an open file as a block device, read-only if the file is, and returns a descriptor for it.
 * The device clears itself once that is closed and nothing else uses it. */
int loop_open(int file, struct loop *loop, struct err *e);
