/* Limits of the zone API that its clients have to know too. */
#pragma once

#include "lib/base.h"

/* Also what an elastic zone boots with, and never shrinks below. */
#define ZONE_MEMORY_LEAST (48 * MIB)

enum {
    ZONE_CPUS_MAX = 32,
    CPU_MILLIS_LEAST = 10, /* of a zone or a container */
    PORTS_MAX = 1024,      /* that one zone publishes */
};

/* A kernel keeps the page structures and tables of all memory that it has ever had. */
enum { MEMORY_KEPT_ONE_IN = 48 };

enum { SLEEP_AFTER_LEAST_MS = 5000, SLEEP_AFTER_MOST_MS = 7 * 24 * 3600 * 1000 };
