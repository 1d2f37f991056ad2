#include "lib/cpu-list.h"
#include "tests/unit/lib-testing.h"

static void lists_are_read_and_written(void **state)
{
    (void)state;
    static const char *const good[][2] = {{"3", "3"},           {"3,", "3"},    {"2-2", "2"},
                                          {"8,0-3,2", "0-3,8"}, {"1,2", "1-2"}, {"1022-1023", "1022-1023"}};
    static const char *const bad[] = {"", ",", "1,,2", "3-1", "-1", "1-", "1-2-3", "1024", "all", "1 2"};
    cpu_set_t cpus;
    struct err e;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_int_equal(cpu_list_parse(good[i][0], &cpus, &e), 0);
        scoped_free char *text = cpu_list_format(&cpus);
        assert_string_equal(text, good[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(cpu_list_parse(bad[i], &cpus, &e), -1);
        assert_contains(e.text, "is not a list of CPUs");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(lists_are_read_and_written)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
