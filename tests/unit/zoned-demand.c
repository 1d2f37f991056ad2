#include "daemon/pool/demand.h"
#include "tests/unit/lib-testing.h"

static void start(struct demand *demand, uint64_t from_second, unsigned count, uint64_t seconds_apart)
{
    for (unsigned i = 0; i < count; i++)
        demand_note_start(demand, (from_second + i * seconds_apart) * NS_PER_S);
}

static void a_burst_counts_and_a_trickle_does_not(void **state)
{
    (void)state;
    struct demand demand = {0};
    assert_int_equal(demand_at(&demand, 0), 0);
    start(&demand, 0, 20, 10);
    assert_int_equal(demand_at(&demand, 200 * NS_PER_S), 1);
    start(&demand, 200, 7, 1);
    assert_int_equal(demand_at(&demand, 210 * NS_PER_S), 7);
}

static void it_falls_to_the_later_bursts(void **state)
{
    (void)state;
    struct demand demand = {0}, untouched;
    start(&demand, 290, 9, 0);
    untouched = demand;
    start(&demand, 400, 3, 0);
    assert_int_equal(demand_at(&demand, 599 * NS_PER_S), 9);
    assert_int_equal(demand_at(&demand, 600 * NS_PER_S), 3);
    assert_int_equal(demand_at(&demand, 900 * NS_PER_S), 0);
    assert_int_equal(demand_at(&untouched, 600 * NS_PER_S), 0);
}

static void an_adopted_stock_is_no_burst(void **state)
{
    (void)state;
    struct demand demand = {0};
    for (int i = 0; i < 4; i++)
        demand_note_stock(&demand, 1000 * NS_PER_S);
    start(&demand, 1000, 1, 0);
    assert_int_equal(demand_at(&demand, 1001 * NS_PER_S), 4);
    assert_int_equal(demand_at(&demand, 1200 * NS_PER_S), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_counts_and_a_trickle_does_not),
        cmocka_unit_test(it_falls_to_the_later_bursts),
        cmocka_unit_test(an_adopted_stock_is_no_burst),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
