#include "daemon/audit.h"
#include "tests/unit/lib-testing.h"

enum { SECONDS = 100000, ROUND_S = 20, CPUS_MAX = 16 };

/* Heartbeats come at random, and each round sees only the one that the round before had asked for. */
static unsigned count_faults(uint32_t (*busy_cpus)(void), uint64_t admitted_percent)
{
    struct audit audit = {0};
    struct audit_reading truth = {0}, heartbeat = {0}, fetched = {0};
    unsigned faults = 0;
    for (truth.now = 1; truth.now < SECONDS; truth.now++) {
        truth.cpu_ns += busy_cpus();
        if (seeded_below(8) == 0)
            heartbeat = (struct audit_reading){.reported_at = truth.now,
                                               .busy_ns = truth.cpu_ns * admitted_percent / 100};
        if (truth.now % ROUND_S)
            continue;
        fetched.now = truth.now, fetched.cpu_ns = truth.cpu_ns;
        faults += audit_finds_fault(&audit, &fetched);
        fetched = heartbeat;
    }
    return faults;
}

static uint32_t bursts(void)
{
    return seeded_below(20) ? 0 : seeded_below(CPUS_MAX * 4);
}

static uint32_t one_cpu(void)
{
    return 1;
}

static uint32_t little(void)
{
    return seeded_below(20) == 0;
}

static void late_reports_of_bursts_are_no_lie(void **state)
{
    (void)state;
    assert_int_equal(count_faults(bursts, 100), 0);
    assert_int_equal(count_faults(one_cpu, 80), 0);
}

static void hidden_work_is_found_unless_it_is_little(void **state)
{
    (void)state;
    assert_true(count_faults(one_cpu, 5) > SECONDS / ROUND_S / 5);
    assert_int_equal(count_faults(little, 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(late_reports_of_bursts_are_no_lie),
        cmocka_unit_test(hidden_work_is_found_unless_it_is_little),
    };
    return cmocka_run_group_tests_name("zoned-audit", tests, NULL, NULL);
}
