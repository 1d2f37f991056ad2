#include "lib/units.h"
#include "tests/unit/lib-testing.h"
#include "zone-init/load.h"

static struct load_history history;
static uint32_t cpus, drops;

/* With a look every 5 s, in a zone that may have from 2 to 6 CPUs. */
static void pass(uint32_t seconds, uint32_t used_millis, uint32_t waiting_millis)
{
    for (uint32_t done = 0; done < seconds; done += 5) {
        struct load_advice advice =
            load_judge(&history, &(struct load){5 * NS_PER_S, used_millis, waiting_millis, cpus}, 2, 6);
        cpus = advice.cpus;
        drops += advice.drop_caches;
    }
}

static void cpus_come_at_once_and_go_slowly(void **state)
{
    (void)state;
    cpus = 2;
    pass(60, 2000, 100);
    assert_int_equal(cpus, 2);
    pass(5, 2000, 900);
    assert_int_equal(cpus, 4);
    pass(5, 4000, 900);
    assert_int_equal(cpus, 6);
    pass(20, 100, 0);
    pass(5, 1400, 0);
    assert_int_equal(cpus, 6);
    pass(5, 100, 0);
    assert_int_equal(cpus, 3);
    pass(300, 1400, 0);
    assert_int_equal(cpus, 3);
    pass(30, 0, 0);
    assert_int_equal(cpus, 2);
}

static void caches_are_dropped_twice_in_each_idle_time(void **state)
{
    (void)state;
    pass(5, 200, 0);
    drops = 0;
    pass(25, 10, 0);
    assert_int_equal(drops, 0);
    pass(600, 10, 0);
    assert_int_equal(drops, 2);
    pass(5, 200, 0);
    pass(30, 10, 0);
    assert_int_equal(drops, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(cpus_come_at_once_and_go_slowly),
                                       cmocka_unit_test(caches_are_dropped_twice_in_each_idle_time)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
