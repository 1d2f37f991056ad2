/* The first process of the PID namespace that containers share. It only collects their orphans. */
#pragma once

#include "lib/base.h"

#define PAUSE_NAME "pause"

/* Starts it if need be. Returns 0 while it is starting, and 1 with a pidfd, which stays this module's. */
int pause_require(int *pidfd, struct err *e);

/* zone-init under that name. */
_Noreturn void pause_main(void);
