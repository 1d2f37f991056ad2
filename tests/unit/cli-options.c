/* zonectl's command lines, environment files and detach keys. */
#include "tests/unit/lib-testing.h"
#include "tools/zonectl/process.h"
#include "tools/zonectl/terminal.h"

static struct err e;
static struct given {
    struct process_options process;
    uint64_t memory;
    uint32_t cpus, timeout;
    bool json;
    char line[256], *args[32];
} given;

static const struct option_spec options[] = {
    PROCESS_OPTIONS(given.process),
    {'m', "memory", "SIZE", option_size, &given.memory, ""},
    {0, "cpus", "NUMBER", option_cpus, &given.cpus, ""},
    {0, "timeout", "DURATION", option_duration, &given.timeout, ""},
    FORMAT_OPTIONS(&given.json),
    {0},
};

static int parse(const char *line, bool takes_command)
{
    process_options_free(&given.process);
    given = (struct given){0};
    char *rest = memcpy(given.line, line, strlen(line));
    for (char **arg = given.args; rest; arg++)
        *arg = strsep(&rest, " ");
    struct syntax syntax = {options, "-p --publish", "IMAGE", .least = 1, .most = 3, takes_command};
    return options_parse(&syntax, NULL, given.args, &e);
}

static void every_spelling_means_the_same(void **state)
{
    (void)state;
    static const char *const lines[] = {"-it -m 64m x",
                                        "-itm64m x",
                                        "-i -t -m=64m x",
                                        "-tim 64m -- x",
                                        "x --interactive --tty=true --memory=64M",
                                        "--memory 1g -it x -m 64m"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        assert_int_equal(parse(lines[i], false), 0);
        assert_true(given.process.interactive && given.process.terminal);
        assert_int_equal(given.memory, 64 * MIB);
        assert_string_equal(given.args[0], "x");
        assert_null(given.args[1]);
    }
}

static void a_command_keeps_its_options(void **state)
{
    (void)state;
    assert_int_equal(parse("-t=false -u -h x --help -t", true), 0);
    assert_false(given.process.terminal);
    assert_string_equal(given.process.user, "-h");
    assert_string_equal(given.args[1], "--help");
    assert_string_equal(given.args[2], "-t");
    assert_int_equal(parse("x --help", false), 1);
    assert_int_equal(parse("-ih", true), 1);
}

static void values_are_exact(void **state)
{
    (void)state;
    assert_int_equal(parse("--cpus 1.005 --timeout 1.5m -o JSON -", false), 0);
    assert_int_equal(given.cpus, 1005);
    assert_int_equal(given.timeout, 90000);
    assert_true(given.json);
    assert_string_equal(given.args[0], "-");
}

static void mistakes_get_a_helpful_error(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"--memroy=1g x", "unknown option --memroy; did you mean --memory?"},
        {"-memory 1g x", "did you mean --memory?"},
        {"-itp 80:80 x", "Docker's option -p is not supported"},
        {"--publish=80 x", "Docker's option --publish is not supported"},
        {"-z x", "unknown option -z"},
        {"x -m", "-m needs a value (SIZE)"},
        {"-m lots x", "-m: \"lots\" is not a size"},
        {"--tty=yes x", "is not true or false"},
        {"--cpus 1,5 x", "not a number of CPUs"},
        {"--cpus nan x", "not a number of CPUs"},
        {"--cpus 0.0001 x", "not a number of CPUs"},
        {"--timeout 2000h x", "limit of 49 days"},
        {"-o yaml x", "not text or json"},
        {"-e =1 x", "needs a name"},
        {"--env-file absent x", "open absent"},
        {"-i", "expected IMAGE"},
        {"a b c d", "unexpected argument \"d\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(parse(cases[i][0], false), -1);
        assert_contains(e.text, cases[i][1]);
    }
}

static void options_override_environment_files(void **state)
{
    (void)state;
    setenv("OWN", "mine", true);
    unsetenv("UNSET");
    scratch_write("env", "\ufeffA=file\r\n\r\n  # note\r\n  AB=\"x\" = y \r\nUNSET\r\nEMPTY=");
    assert_int_equal(parse("-e A=first -e OWN -eA=last --env-file env x", true), 0);
    const Hedge__V1__Process *process = process_describe(&given.process, given.args);
    static const char *const expected[] = {"A=last", "AB=\"x\" = y ", "EMPTY=", "OWN=mine"};
    assert_int_equal(process->n_env, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(process->env[i].data, expected[i]);
}

static void a_bad_environment_line_is_located_and_not_quoted(void **state)
{
    (void)state;
    static const char *const texts[] = {"\nexport A=secret", "\nA = secret", "\n=secret", "\nA=secret\xe9"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        scratch_write("env", texts[i]);
        assert_int_equal(parse("--env-file env x", true), -1);
        assert_contains(e.text, "env:2: ");
        assert_null(strstr(e.text, "secret"));
    }
}

static void detach_keys_work_across_reads_and_swallow_nothing_else(void **state)
{
    (void)state;
    static const char typed[] = "a\x11\x10z\x10\x10\x11never";
    for (size_t split = 0; split < 7; split++) {
        struct detach_keys keys = {0};
        uint8_t out[sizeof typed + 1] = {0};
        size_t used = detach_keys_filter(&keys, (const uint8_t *)typed, split, out);
        assert_false(keys.pressed);
        detach_keys_filter(&keys, (const uint8_t *)typed + split, strlen(typed) - split, out + used);
        assert_true(keys.pressed);
        assert_string_equal(out, "a\x11\x10z\x10");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_means_the_same),
        cmocka_unit_test(a_command_keeps_its_options),
        cmocka_unit_test(values_are_exact),
        cmocka_unit_test(mistakes_get_a_helpful_error),
        cmocka_unit_test(options_override_environment_files),
        cmocka_unit_test(a_bad_environment_line_is_located_and_not_quoted),
        cmocka_unit_test(detach_keys_work_across_reads_and_swallow_nothing_else),
    };
    return cmocka_run_group_tests_name("cli-options", tests, scratch_enter, scratch_leave);
}
