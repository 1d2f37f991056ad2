#include "tests/unit/lib-testing.h"
#include "tools/zonectl/redact.h"

static void credentials_and_queries_go_and_the_rest_stays(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},
        {"see https://host/path and a@b?c", "see https://host/path and a@b?c"},
        {"- https://me:p@ss/word@host:5000\nnext", "- https://REDACTED@host:5000\nnext"},
        {"GET http://a/b?signature=x: 503, ftp://u@c", "GET http://a/b?REDACTED 503, ftp://REDACTED@c"},
        {"://", "://"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scoped_free char *clean = redact_urls(cases[i][0]);
        assert_string_equal(clean, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(credentials_and_queries_go_and_the_rest_stays)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
