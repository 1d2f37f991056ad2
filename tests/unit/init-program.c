/* A process's environment, and the search for its program. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "lib/file.h"
#include "lib/message.h"
#include "zone-init/program.h"

#include <cmocka.h>

#define BYTES(text) \
    { \
        sizeof(text) - 1, (uint8_t *)(text) \
    }
#define LIST(field, ...) \
    .field = (ProtobufCBinaryData[]){__VA_ARGS__}, \
    .n_##field = sizeof((ProtobufCBinaryData[]){__VA_ARGS__}) / sizeof(ProtobufCBinaryData)

static const struct environment_defaults plain = {"zone", "/root", false};
static struct err e;

static void expect_variables(const struct environment_defaults *defaults, const ProcessSpec *container,
                             const ProcessSpec *exec, const char *const *expected)
{
    scoped(environment_free) struct environment environment = {0};
    assert_int_equal(environment_build(&environment, defaults, container, exec, &e), 0);
    size_t count = 0;
    for (; expected[count]; count++)
        assert_string_equal(environment.variables[count], expected[count]);
    assert_int_equal(environment.count, count);
    assert_null(environment.variables[count]);
}

static void defaults_fill_the_gaps(void **state)
{
    (void)state;
    static const char path[] = "PATH=" DEFAULT_PATH;
    expect_variables(&plain, &(ProcessSpec){0}, NULL,
                     (const char *[]){path, "HOSTNAME=zone", "HOME=/root", NULL});
    expect_variables(&(struct environment_defaults){"z", "/", true},
                     &(ProcessSpec){LIST(env, BYTES("HOME="))}, NULL,
                     (const char *[]){path, "HOSTNAME=z", "TERM=xterm", "HOME=/", NULL});
}

static void the_last_value_counts(void **state)
{
    (void)state;
    ProcessSpec container = {
        LIST(env, BYTES("AB=1"), BYTES("A=1"), BYTES("PATH="), BYTES("HOME=/h"), BYTES("A=2"))};
    ProcessSpec exec = {LIST(env, BYTES("AB=x=\xff"), BYTES("HOSTNAME=h"))};
    expect_variables(&plain, &container, &exec,
                     (const char *[]){"PATH=", "HOSTNAME=h", "AB=x=\xff", "A=2", "HOME=/h", NULL});
}

static void malformed_variables_are_refused(void **state)
{
    (void)state;
    ProtobufCBinaryData bad[] = {BYTES("NAME"), BYTES("=value"), BYTES("A=b\0c"), {0, NULL}};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        scoped(environment_free) struct environment environment = {0};
        ProcessSpec spec = {.env = &bad[i], .n_env = 1};
        assert_int_equal(environment_build(&environment, &plain, &spec, NULL, &e), -1);
        assert_int_equal(e.code, EINVAL);
    }
}

static int make_programs(void **state)
{
    (void)state;
    static const char script[] = "#!/no/such/interpreter\n";
    return dir_make("a/tool", 0755, &e) || dir_make("b", 0755, &e) || dir_make("c", 0755, &e) ||
           file_replace("b/tool", "", 0, 0644, &e) || file_replace("c/tool", "text", 4, 0755, &e) ||
           file_replace("script", script, strlen(script), 0755, &e);
}

static void expect_found(const char *name, const char *search_path, const char *expected)
{
    scoped_free char *path = program_find(name, search_path, &(struct failure){0});
    assert_non_null(path);
    assert_string_equal(path, expected);
}

static void the_search_passes_over_what_cannot_run(void **state)
{
    (void)state;
    expect_found("tool", "missing:script:a:b:c", "c/tool");
    expect_found("script", "a::c", "./script");
    expect_found("c/tool", "a", "c/tool");
}

static void expect_failure(const ProcessSpec *spec, int kind, const char *part)
{
    struct environment environment = {(char *[]){"PATH=a:b", NULL}, 1};
    struct failure failure = {0};
    assert_int_equal(program_run(spec, &environment, NULL, &failure), -1);
    assert_int_equal(failure.kind, kind);
    assert_non_null(strstr(failure.err.text, part));
}

static void failures_have_a_kind_and_name_the_program(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        int kind;
        const char *text;
    } cases[] = {
        {"tool", PROGRAM_NOT_FOUND, "\"tool\": executable file not found"},
        {"", PROGRAM_NOT_FOUND, "\"\": executable file not found"},
        {"a/nothing", PROGRAM_NOT_FOUND, "\"a/nothing\": No such file"},
        {"./script", PROGRAM_NOT_FOUND, "\"./script\": its interpreter"},
        {"a/tool", PROGRAM_NOT_EXECUTABLE, "\"a/tool\": Is a directory"},
        {"b/tool", PROGRAM_NOT_EXECUTABLE, "\"b/tool\": Permission denied"},
        {"c/tool", PROGRAM_NOT_EXECUTABLE, "\"c/tool\": Exec format error"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ProtobufCBinaryData name = message_bytes(cases[i].name);
        expect_failure(&(ProcessSpec){.args = &name, .n_args = 1}, cases[i].kind, cases[i].text);
    }
    expect_failure(&(ProcessSpec){0}, 0, "no command");
    expect_failure(&(ProcessSpec){LIST(args, BYTES("c/tool"), BYTES("a\0b"))}, 0, "argument 1 holds a NUL");
}

int main(void)
{
    char directory[] = "/tmp/hedge-init-program-XXXXXX";
    if (!mkdtemp(directory) || chdir(directory) < 0)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_fill_the_gaps),
        cmocka_unit_test(the_last_value_counts),
        cmocka_unit_test(malformed_variables_are_refused),
        cmocka_unit_test(the_search_passes_over_what_cannot_run),
        cmocka_unit_test(failures_have_a_kind_and_name_the_program),
    };
    int failures = cmocka_run_group_tests(tests, make_programs, NULL);
    return tree_remove(directory, &e) < 0 || failures;
}
