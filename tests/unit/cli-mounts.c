/* zonectl run -v */
#include "tests/unit/lib-testing.h"
#include "tools/zonectl/mounts.h"

#define ACCESS(name) HEDGE__V1__VOLUME__ACCESS__##name

static struct err e;
static Hedge__V1__RunRequest request = HEDGE__V1__RUN_REQUEST__INIT;

static const Hedge__V1__Mount *parsed(const char *text)
{
    assert_int_equal(option_volume(text, &request, &e), 0);
    return request.mounts[request.n_mounts - 1];
}

static void dockers_forms_are_understood(void **state)
{
    (void)state;
    const Hedge__V1__Mount *plain = parsed("/srv/a b:/data");
    assert_string_equal(plain->volume->source, "/srv/a b");
    assert_string_equal(plain->destination, "/data");
    assert_true(!plain->read_only && plain->volume->create_missing && !plain->volume->follows_mounts);
    assert_int_equal(parsed("/a:/b:rw,rprivate")->volume->access, ACCESS(WRITE));
    assert_int_equal(parsed("/a:/b:ro")->volume->access, ACCESS(READ));
    const Hedge__V1__Mount *following = parsed("/a:/b:rslave,ro");
    assert_true(following->read_only && following->volume->follows_mounts);
    assert_int_equal(following->volume->access, ACCESS(READ_TOP));
}

static void the_rest_is_refused_by_name(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "is not of the form"},           {"/data", "is not of the form"},
        {"/a:b", "is not of the form"},       {"cache:/b", "no named volumes"},
        {"./a:/b", "not an absolute path"},   {"/a:/b:ro,rw", "contradict"},
        {"/a:/b:rshared", "rshared: a zone"}, {"/a:/b:Z", "SELinux"},
        {"/a:/b:ro:x", "\"ro:x\" is not"},    {"/a:/b:", "\"\" is not"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(option_volume(cases[i][0], &request, &e), -1);
        assert_contains(e.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dockers_forms_are_understood),
        cmocka_unit_test(the_rest_is_refused_by_name),
    };
    return cmocka_run_group_tests_name("cli-mounts", tests, NULL, NULL);
}
