/* Limits of the zone API that its clients have to know too. */
#pragma once

enum {
    ZONE_CPUS_MAX = 32,
    CPU_MILLIS_LEAST = 10, /* of a zone or a container */
    PORTS_MAX = 1024,      /* that one zone publishes */
};
