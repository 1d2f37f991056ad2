#include "daemon/resources/pin-plan.h"
#include "tests/unit/lib-testing.h"

static struct xen_topology topology = {.cpu_end = 12, .node_count = 2};
static struct tenant tenants[3];
static struct pin_plan plan = {&topology, tenants, COUNT_OF(tenants), .shared_least = 2};

/* Two nodes of three cores, each of two threads. */
static int set_up(void **state)
{
    (void)state;
    for (uint32_t cpu = 0; cpu < topology.cpu_end; cpu++) {
        CPU_SET(cpu, &topology.online);
        topology.core[cpu] = cpu / 2 * 2;
        topology.node[cpu] = cpu / 6;
    }
    for (size_t i = 0; i < COUNT_OF(tenants); i++)
        tenants[i] = (struct tenant){.node = XEN_ANY_NODE};
    plan.root_load_millis = 0;
    return 0;
}

static void expect(const char *first, const char *second)
{
    /* A second plan changes nothing. */
    for (int turn = 0; turn < 2; turn++) {
        pin_plan_make(&plan);
        scoped_free char *one = cpu_list_format(&tenants[0].cpus), *other = cpu_list_format(&tenants[1].cpus);
        assert_string_equal(one, first);
        assert_string_equal(other, second);
    }
}

static void guaranteed_zones_get_whole_cores_of_one_node(void **state)
{
    (void)state;
    tenants[0] = (struct tenant){.node = 0, .guaranteed_cpus = 1};
    tenants[1] = (struct tenant){.node = 0, .guaranteed_cpus = 3};
    expect("4-5", "8-11");
    tenants[1].guaranteed_cpus = 8;
    expect("4-5", "2-3,6-11");
    tenants[1].guaranteed_cpus = 9;
    expect("4-5", "");
    tenants[0].guaranteed_cpus = 0;
    expect("", "2-11");
    tenants[2].request_millis = 2001;
    expect("", "");
}

static void busy_zones_give_way(void **state)
{
    (void)state;
    tenants[0] = (struct tenant){.node = 1, .busy_cpus = 4, .load_millis = 4000};
    expect("8-11", "");
    tenants[1] = (struct tenant){.node = 1, .guaranteed_cpus = 2};
    expect("6-9", "10-11");
    /* Six CPUs are shared. */
    tenants[2].load_millis = 5300;
    expect("6-9", "10-11");
    plan.root_load_millis = 200;
    expect("", "10-11");
    plan.root_load_millis = 0;
    expect("", "10-11");
    tenants[2].load_millis = 4200;
    expect("6-9", "10-11");
}

static void a_load_that_comes_and_goes_does_not_flap(void **state)
{
    (void)state;
    for (uint32_t period = 1; period < 60; period++) {
        struct busyness busyness = {0};
        bool is_pinned = false;
        uint32_t pins = 0;
        for (uint32_t second = 0; second < 600; second++) {
            bool wanted = busyness_wants_pin(&busyness, second / period % 2 ? 2000 : 0, 2, is_pinned);
            pins += wanted && !is_pinned;
            is_pinned = wanted;
        }
        assert_in_range(pins, period >= 5, period < 5 ? 0 : period < 10 ? 1 : 600 / 40);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(guaranteed_zones_get_whole_cores_of_one_node, set_up),
        cmocka_unit_test_setup(busy_zones_give_way, set_up),
        cmocka_unit_test(a_load_that_comes_and_goes_does_not_flap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
