/* Reads a container's log, across restarts of zoned. */
#pragma once

#include "tools/zonectl/api.h"

struct log_reader {
    const char *target;                                           /* as api_pin gives it */
    uint64_t position;                                            /* where to go on; kept up to date */
    void (*take)(const Hedge__V1__Output *output, void *context); /* gets only output; may be NULL */
    void *context;
};

int log_reader_run(struct log_reader *reader, bool follow, struct err *e);
