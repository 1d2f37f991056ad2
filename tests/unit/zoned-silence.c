#include "daemon/silence.h"
#include "tests/unit/lib-testing.h"

static uint64_t counted(enum xen_domain_state state, bool idle, uint32_t vcpus, uint64_t ran_ns)
{
    struct xen_domain domain = {.state = state, .idle = idle, .vcpus = vcpus, .cpu_ns = 5000 + ran_ns};
    return silence_counted(&domain, 5000, 1000);
}

static void only_time_that_the_zone_had_counts(void **state)
{
    (void)state;
    assert_int_equal(counted(DOMAIN_PAUSED, true, 1, 0), 0);
    assert_int_equal(counted(DOMAIN_RUNNING, false, 1, 0), 0);
    assert_int_equal(counted(DOMAIN_RUNNING, false, 1, 30), 30);
    assert_int_equal(counted(DOMAIN_RUNNING, false, 2, 2000), 1000);
    assert_int_equal(counted(DOMAIN_RUNNING, false, 1, 9000), 1000);
    assert_int_equal(counted(DOMAIN_RUNNING, true, 1, 0), 1000);
}

static void an_alert_takes_enough_zones_and_half_of_all(void **state)
{
    (void)state;
    assert_false(silence_is_widespread(2, 2, 3));
    assert_true(silence_is_widespread(3, 6, 3));
    assert_false(silence_is_widespread(3, 7, 3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_time_that_the_zone_had_counts),
        cmocka_unit_test(an_alert_takes_enough_zones_and_half_of_all),
    };
    return cmocka_run_group_tests_name("zoned-silence", tests, NULL, NULL);
}
