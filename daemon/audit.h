/* Holds the CPU time that a zone reports against Xen's figure for it. */
#pragma once

#include "lib/base.h"

/* A report is always somewhat old, so Xen's figure for one period is held against the reports from before
 * that began and after it ended. An honest zone then never falls short. */
struct audit {
    enum { AUDIT_NEW, AUDIT_MEASURING, AUDIT_AWAITING_REPORT } stage;
    uint64_t reported_before, began_at, ended_at, cpu_before, measured_ns;
};

struct audit_reading {
    uint64_t now, cpu_ns;          /* Xen's */
    uint64_t reported_at, busy_ns; /* of the last heartbeat */
};

/* Returns true if the zone has used over half a CPU, and owned up to less than half of that. */
bool audit_finds_fault(struct audit *audit, const struct audit_reading *reading);
