/* A zone's warden as a process. Each has a cgroup of its own outside zoned's, so that it outlives zoned
 * and a later zoned can still end it. */
#pragma once

#include "daemon/job.h"

/* Ends any earlier warden, then starts one on zone->warden.listener. */
job_work warden_process_start;

/* Blocks until it is dead. */
int warden_process_end(const struct zone *zone, struct err *e);
