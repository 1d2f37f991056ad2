/* Finding registry credentials in Docker's config.json. "dTpzZWNyZXQ6eA==" is u:secret:x. */
#include "tests/unit/lib-testing.h"
#include "tools/zonectl/credentials.h"

#define ENTRY "{\"auth\": \"dTpzZWNyZXQ6eA==\"}"

static struct err e;

/* Returns USER|PASSWORD|TOKEN, or the error. */
static const char *find(const char *host, const char *config)
{
    setenv("DOCKER_CONFIG", ".", true);
    if (config)
        scratch_write("config.json", config);
    scoped(credentials_free) struct credentials found = {0};
    if (credentials_find(host, &found, &e) == 0)
        err_record(&e, 0, "%s|%s|%s", found.username ?: "", found.password ?: "", found.identity_token ?: "");
    return e.text;
}

static void no_file_means_no_credentials(void **state)
{
    (void)state;
    unlink("config.json");
    assert_string_equal(find("r.example", NULL), "||");
    assert_string_equal(find("r.example", "\r\n"), "||");
    assert_string_equal(find("r.example", "{\"auths\": null, \"credsStore\": \"\"}"), "||");
}

static void keys_match_by_host_and_port_alone(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"r.example", "r.example", "u|secret:x|"},
        {"r.example:5000", "HTTPS://R.Example:5000/v2/", "u|secret:x|"},
        {"docker.io", "https://index.docker.io/v1/", "u|secret:x|"},
        {"docker.io", "docker.io", "u|secret:x|"},
        {"r.example", "r.example:5000", "||"},
        {"r.example.net", "r.example", "||"},
        {"r.example", "other.example/r.example", "||"},
        {"r.example", "https://index.docker.io/v1/", "||"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scoped_free char *config = xasprintf("\ufeff{\r\n\"auths\": {\"%s\": " ENTRY "}}\r\n", cases[i][1]);
        assert_string_equal(find(cases[i][0], config), cases[i][2]);
    }
}

static void every_form_of_entry_is_read(void **state)
{
    (void)state;
    assert_string_equal(find("r", "{\"Auths\": {\"r\": {\"Username\": \"u\", \"password\": \"p\"}}}"),
                        "u|p|");
    assert_string_equal(find("r", "{\"auths\": {\"r\": {\"auth\": \"\", \"identitytoken\": \"t\"}}}"), "||t");
    assert_string_equal(find("r", "{\"auths\": {\"http://r\": {}, \"r\": " ENTRY "}}"), "u|secret:x|");
}

static void a_malformed_file_is_named_and_not_quoted(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{\"auths\":\n {\"r\": secret}}", "./config.json:2:"},
        {"[\"secret\"]", "./config.json: it does not hold a JSON object"},
        {"{\"auths\": \"secret\"}", "./config.json: \"auths\" is not an object"},
        {"{\"auths\": {\"r\": \"secret\"}}", "the entry for r: it is not an object"},
        {"{\"auths\": {\"r\": {\"auth\": \"u:secret\"}}}", "not USER:PASSWORD in base64"},
        {"{\"auths\": {\"r\": {\"auth\": \"c2VjcmV0\"}}}", "not USER:PASSWORD in base64"},
        {"{\"auths\": {\"r\": {\"password\": [\"secret\"]}}}", "\"password\" is not a string"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_contains(find("r", cases[i][0]), cases[i][1]);
        assert_null(strstr(e.text, "secret"));
    }
}

static void helpers_come_first(void **state)
{
    setenv("PATH", *state, true);
    scratch_write("docker-credential-test",
                  "#!/bin/sh\nread -r server\ncase $1-$server in\n"
                  "get-token) echo '{\"Username\": \"<token>\", \"Secret\": \"t\"}';;\n"
                  "get-r) echo credentials not found in native keychain; exit 1;;\n"
                  "get-broken) echo secret; exit 1;;\nget-garbled) echo secret;;\n"
                  "*) printf '{\"Username\": \"%s\", \"Secret\": \"p\"}' \"$server\";;\nesac\n");
    scratch_write("config.json",
                  "{\"credsStore\": \"test\", \"credHelpers\": {\"own\": \"absent\", \"bad\": \"../x\"},"
                  "\"auths\": {\"r\": " ENTRY ", \"token\": " ENTRY "}}");
    assert_string_equal(find("docker.io", NULL), "https://index.docker.io/v1/|p|");
    assert_string_equal(find("token", NULL), "||t");
    assert_string_equal(find("r", NULL), "u|secret:x|");
    assert_contains(find("own", NULL), "run docker-credential-absent: No such file");
    assert_contains(find("bad", NULL), "holds a slash");
    assert_contains(find("broken", NULL), "docker-credential-test failed");
    assert_null(strstr(e.text, "secret"));
    assert_contains(find("garbled", NULL), "not a JSON object");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_file_means_no_credentials),
        cmocka_unit_test(keys_match_by_host_and_port_alone),
        cmocka_unit_test(every_form_of_entry_is_read),
        cmocka_unit_test(a_malformed_file_is_named_and_not_quoted),
        cmocka_unit_test(helpers_come_first),
    };
    return cmocka_run_group_tests_name("cli-credentials", tests, scratch_enter, scratch_leave);
}
