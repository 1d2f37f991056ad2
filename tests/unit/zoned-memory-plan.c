#include "daemon/resources/memory-plan.h"
#include "tests/unit/lib-testing.h"

static struct holder zone(uint64_t held, uint64_t allowance, uint64_t request, uint64_t limit)
{
    return (struct holder){held * MIB, limit * MIB, request * MIB, .allowance = allowance * MIB,
                           .ceiling = limit * MIB};
}

static struct memory_plan make(struct holder *zones, size_t count, uint64_t free_mib, uint64_t newcomer_mib,
                               bool may_force)
{
    struct memory_plan plan = {zones, count, free_mib * MIB + MEMORY_KEPT_FREE, newcomer_mib * MIB,
                               .may_force = may_force};
    memory_plan_make(&plan);
    return plan;
}

static void spare_memory_is_lent_and_taken_back(void **state)
{
    (void)state;
    struct holder zones[] = {zone(48, 48, 48, 1024)};
    zones[0].wants = true;
    assert_false(make(zones, 1, 3000, 0, false).is_short);
    assert_int_equal(zones[0].allowance, 1024 * MIB);
    assert_false(make(zones, 1, 1000, 48, false).is_short);
    assert_int_equal(zones[0].allowance, 56 * MIB);
    assert_int_equal(zones[0].ceiling, 1024 * MIB);
}

static void a_newcomer_harms_nobody(void **state)
{
    (void)state;
    struct holder zones[] = {zone(900, 900, 48, 1024), zone(200, 200, 256, 256)};
    struct memory_plan plan = make(zones, 2, 20, 48, true);
    assert_true(plan.is_short && zones[0].give_back && !zones[1].give_back);
    assert_int_equal(plan.spare, 20 * MIB);
    assert_int_equal(zones[0].ceiling, 1024 * MIB);
}

static void a_cache_leaves_room_for_newcomers(void **state)
{
    (void)state;
    struct holder zones[] = {zone(900, 900, 48, 4096)};
    zones[0].wants = true;
    assert_false(make(zones, 1, 200, 0, true).is_any_starved);
    assert_true(zones[0].allowance == 972 * MIB && zones[0].ceiling == 4096 * MIB && !zones[0].give_back);
    zones[0].held = zones[0].allowance;
    assert_int_equal(make(zones, 1, 128, 48, true).spare, 128 * MIB);
    make(zones, 1, 32, 48, true);
    assert_true(zones[0].give_back);
}

static void pressure_takes_from_the_largest_excess(void **state)
{
    (void)state;
    struct holder zones[] = {zone(100, 100, 300, 400), zone(600, 600, 500, 1024), zone(400, 400, 48, 1024)};
    zones[0].waits = true;
    make(zones, 3, 0, 0, false);
    assert_int_equal(zones[2].ceiling, 1024 * MIB);
    /* Once, however long that takes. */
    for (int turn = 0; turn < 3; turn++)
        make(zones, 3, 0, 0, true);
    assert_int_equal(zones[2].ceiling, 336 * MIB);
    assert_int_equal(zones[1].ceiling, 1024 * MIB);

    zones[2].held = 336 * MIB;
    zones[1].waits = true;
    make(zones, 3, 40, 0, true);
    assert_int_equal(zones[0].allowance, 140 * MIB);
    assert_true(zones[1].ceiling == 1024 * MIB && zones[2].ceiling == 272 * MIB);

    /* By now neither is far further above its request than the other. */
    zones[2].held = 272 * MIB;
    make(zones, 3, 40, 0, true);
    assert_true(zones[1].ceiling == 600 * MIB && zones[2].ceiling == 272 * MIB);

    zones[0].waits = zones[1].waits = false;
    make(zones, 3, 1000, 0, false);
    assert_true(zones[1].ceiling == 1024 * MIB && zones[2].ceiling == 1024 * MIB);
}

static uint64_t below(uint64_t *seed, uint64_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (*seed >> 33) % bound;
}

static void no_more_is_allowed_than_there_is(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 20000; round++) {
        struct holder zones[5], before[5];
        uint64_t unused = 0;
        for (size_t i = 0; i < COUNT_OF(zones); i++) {
            uint64_t limit = 48 + below(&seed, 900), held = 48 + below(&seed, limit - 47);
            zones[i] = zone(held, held + below(&seed, 2) * below(&seed, limit - held + 1),
                            48 + below(&seed, limit - 47), limit);
            zones[i].wants = below(&seed, 2);
            zones[i].waits = !below(&seed, 4);
            unused += zones[i].allowance - zones[i].held;
            before[i] = zones[i];
        }
        uint64_t free_mib = unused / MIB + below(&seed, 2) * below(&seed, 300),
                 newcomer = 48 * below(&seed, 2);
        struct memory_plan plan = make(zones, COUNT_OF(zones), free_mib, newcomer, below(&seed, 2));
        unused = plan.spare >= plan.newcomer ? plan.newcomer : 0;
        for (size_t i = 0; i < COUNT_OF(zones); i++) {
            assert_true(zones[i].allowance <= zones[i].ceiling && zones[i].ceiling <= zones[i].limit);
            assert_true(zones[i].allowance >= MIN(before[i].held, before[i].request));
            assert_true(plan.is_short || zones[i].ceiling == zones[i].limit);
            unused += MAX(zones[i].allowance, zones[i].held) - zones[i].held;
        }
        assert_true(unused <= free_mib * MIB);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spare_memory_is_lent_and_taken_back),
        cmocka_unit_test(a_newcomer_harms_nobody),
        cmocka_unit_test(a_cache_leaves_room_for_newcomers),
        cmocka_unit_test(pressure_takes_from_the_largest_excess),
        cmocka_unit_test(no_more_is_allowed_than_there_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
