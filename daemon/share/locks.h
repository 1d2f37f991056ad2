/* The zone's locks, taken as the node's own, so that they also exclude other zones and the node itself. */
#pragma once

#include "daemon/share/files.h"

enum { LOCK_OWNERS_MAX = 4096, LOCK_RANGES_MAX = 8192 };

/* Ends all that was taken or is awaited through it. */
void locks_release(struct handle *handle);

/* Tries again for those who wait, if it is time. Returns the milliseconds to the next try, or -1. */
int locks_retry(void);
