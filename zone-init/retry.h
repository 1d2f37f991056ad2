/* For children only. The kernel lets go of some things in the background and announces nothing when it
 * has, so a call that finds one busy can only be tried again. */
#pragma once

#include "lib/base.h"

#define BUSY_RETRY_US 10000
#define BUSY_RETRIES_MAX 500

/* Evaluates `call` until it does not fail with EBUSY, for at most 5 s. */
#define retry_while_busy(call) \
    ({ \
        int result_, tries_ = 0; \
        while ((result_ = (call)) < 0 && errno == EBUSY && tries_++ < BUSY_RETRIES_MAX) \
            usleep(BUSY_RETRY_US); \
        result_; \
    })
