#pragma once

#include <sys/types.h>

#include "lib/base.h"

struct loop {
    dev_t device;
    uint64_t size;
};

/* Shows an open file as a block device, read-only if the file is, and returns a descriptor for it.
 * The device clears itself once that is closed and nothing else uses it. With `direct` it goes past the page
 * cache, if the file's filesystem allows that. */
int loop_open(int file, bool direct, struct loop *loop, struct err *e);
