/* Which kernel images pods may use, however they spell them. */
#include "cri/image/kernels.h"
#include "tests/unit/lib-testing.h"

static const struct settings settings = {
    .zones.kernel = "hedge/kernel:default",
    .kubernetes.kernels = (char *[]){"plain", "docker.io/team/lts:*", "example.org/kernels/*", NULL},
};

static void every_spelling_of_an_allowed_kernel_passes(void **state)
{
    (void)state;
    static const char *const names[] = {"hedge/kernel:default", "docker.io/hedge/kernel:default", "plain",
                                        "plain:latest",         "docker.io/library/plain:latest", "team/lts",
                                        "team/lts:6.1",         "example.org/kernels/any:1"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!kernel_is_allowed(&settings, names[i]))
            fail_msg("%s is refused", names[i]);
        assert_int_equal(kernel_is_default(&settings, names[i]), i < 2);
    }
}

static void a_name_that_only_looks_alike_does_not(void **state)
{
    (void)state;
    static const char *const names[] = {"hedge/kernel",
                                        "plain:other",
                                        "example.org/plain",
                                        "team/lts2",
                                        "docker.io/example.org/kernels/any:1",
                                        "example.org/kernels/no name",
                                        ""};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (kernel_is_allowed(&settings, names[i]))
            fail_msg("%s is allowed", names[i]);
}

static void drivers_images_are_known_by_every_spelling(void **state)
{
    (void)state;
    struct settings with_one = {.drivers = &(struct driver_settings){.kernel = "own"}, .driver_count = 1};
    assert_true(image_is_for_drivers(&settings, "docker.io/hedge/driver:default"));
    assert_true(image_is_for_drivers(&settings, "hedge/kernel:drivers"));
    assert_true(image_is_for_drivers(&with_one, "docker.io/library/own:latest"));
    assert_false(image_is_for_drivers(&with_one, "own:2"));
    assert_false(image_is_for_drivers(&settings, "own"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(drivers_images_are_known_by_every_spelling),
        cmocka_unit_test(every_spelling_of_an_allowed_kernel_passes),
        cmocka_unit_test(a_name_that_only_looks_alike_does_not),
    };
    return cmocka_run_group_tests_name("cri-kernels", tests, NULL, NULL);
}
