#include "daemon/image/reference.h"
#include "tests/unit/lib-testing.h"

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void names_are_completed_and_shortened(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"busybox", "docker.io/library/busybox:latest", "busybox:latest"},
        {"index.docker.io/busybox:1.36", "docker.io/library/busybox:1.36", "busybox:1.36"},
        {"hedge/kernel:default", "docker.io/hedge/kernel:default", "hedge/kernel:default"},
        {"library/a/b", "docker.io/library/a/b:latest", "library/a/b:latest"},
        {"library/sha256:" HEX, "docker.io/library/sha256:" HEX, "library/sha256:" HEX},
        {"localhost:5000", "docker.io/library/localhost:5000", "localhost:5000"},
        {"localhost/a__b--c.d", "localhost/a__b--c.d:latest", "localhost/a__b--c.d:latest"},
        {"Example.TEST:443/a:V_1", "example.test:443/a:V_1", "example.test:443/a:V_1"},
        {"LocalHost/a", "localhost/a:latest", "localhost/a:latest"},
        {"[::1]:5000/a", "[::1]:5000/a:latest", "[::1]:5000/a:latest"},
        {"docker.io/a.b/c", "docker.io/a.b/c:latest", "docker.io/a.b/c:latest"},
        {"a:1@sha256:" HEX, "docker.io/library/a@sha256:" HEX, "a@sha256:" HEX},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reference reference;
        struct err e;
        assert_int_equal(reference_parse(cases[i][0], &reference, &e), 0);
        assert_string_equal(reference_full(&reference).text, cases[i][1]);
        assert_string_equal(reference_short(&reference).text, cases[i][2]);
    }
}

static void bad_names_say_why(void **state)
{
    (void)state;
    scoped_free char *too_long = xasprintf("%0250d", 0);
    const char *const cases[][2] = {
        {"", "expected"},          {"a//b", "expected"},   {"a/../b", "expected"},
        {"a___b", "expected"},     {"a b", "expected"},    {"Busybox", "lower case"},
        {"a:", "a tag"},           {"a:-1", "a tag"},      {"a@sha256:0", "a digest"},
        {"a:b/c", "registry"},     {"-a.b/c", "registry"}, {HEX, "image id"},
        {too_long, "longer than"}, {"a\033[2J", "a?[2J"},  {"Owner/a", "lower case"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reference reference;
        struct err e;
        assert_int_equal(reference_parse(cases[i][0], &reference, &e), -1);
        assert_contains(e.text, cases[i][1]);
    }
}

static void both_forms_read_back_as_the_same_image(void **state)
{
    (void)state;
    static const char *const pieces[] = {"a", "7", "/",       "/",         ".",         ":",
                                         "-", "_", "library", "localhost", "docker.io/"};
    int valid = 0;
    for (int round = 0; round < 50000; round++) {
        char text[128] = "", *end = text;
        for (uint32_t count = 1 + seeded_below(7); count; count--)
            end = stpcpy(end, pieces[seeded_below(COUNT_OF(pieces))]);
        struct reference first, again;
        struct err e;
        if (reference_parse(text, &first, &e) < 0)
            continue;
        valid++;
        const struct reference_text forms[] = {reference_full(&first), reference_short(&first)};
        for (size_t i = 0; i < COUNT_OF(forms); i++) {
            assert_int_equal(reference_parse(forms[i].text, &again, &e), 0);
            assert_string_equal(reference_full(&again).text, forms[0].text);
        }
    }
    assert_true(valid > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_completed_and_shortened),
        cmocka_unit_test(bad_names_say_why),
        cmocka_unit_test(both_forms_read_back_as_the_same_image),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
