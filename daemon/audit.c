#include "daemon/audit.h"

bool audit_finds_fault(struct audit *audit, const struct audit_reading *reading)
{
    if (audit->stage == AUDIT_MEASURING) {
        audit->stage = AUDIT_AWAITING_REPORT;
        audit->ended_at = reading->now;
        audit->measured_ns = reading->cpu_ns - audit->cpu_before;
        return false;
    }
    if (audit->stage == AUDIT_AWAITING_REPORT && reading->reported_at <= audit->ended_at)
        return false;
    uint64_t admitted_ns = reading->busy_ns - MIN(audit->reported_before, reading->busy_ns);
    bool is_false = audit->stage == AUDIT_AWAITING_REPORT &&
                    audit->measured_ns > (audit->ended_at - audit->began_at) / 2 &&
                    admitted_ns < audit->measured_ns / 2;
    *audit = (struct audit){.stage = AUDIT_MEASURING,
                            .reported_before = reading->busy_ns,
                            .began_at = reading->now,
                            .cpu_before = reading->cpu_ns};
    return is_false;
}
