#include <signal.h>
#include <sys/wait.h>

#include "daemon/process.h"
#include "lib/message.h"
#include "tests/unit/lib-testing.h"

#define LIST(...) ((char *[]){__VA_ARGS__, NULL})

static struct image image_with(char **entrypoint, char **command)
{
    static char *env[] = {"PATH=/bin", "MODE=image", "BARE", NULL};
    return (struct image){
        .entrypoint = entrypoint, .command = command, .env = env, .user = "app", .directory = "srv"};
}

static void assert_strings(const ProtobufCBinaryData *items, size_t count, char **expected)
{
    for (size_t i = 0; i < count; i++) {
        scoped_free char *text = xstrndup((const char *)items[i].data, items[i].len);
        assert_non_null(expected[i]);
        assert_string_equal(text, expected[i]);
    }
    assert_null(expected[count]);
}

static void assert_runs(const char *entrypoint, const char *argument, char **expected)
{
    struct image image = image_with(LIST("init", "--"), LIST("serve"));
    ProtobufCBinaryData args = message_bytes(argument ?: "");
    Hedge__V1__Process wanted = HEDGE__V1__PROCESS__INIT;
    wanted.args = &args;
    wanted.n_args = argument != NULL;
    Hedge__V1__RunRequest request = HEDGE__V1__RUN_REQUEST__INIT;
    request.process = &wanted;
    request.replace_entrypoint = entrypoint != NULL;
    request.entrypoint = message_bytes(entrypoint ?: "");
    struct err e;
    scoped_message Hedge__V1__Process *process = process_for_run(&request, &image, &e);
    if (process)
        assert_strings(process->args, process->n_args, expected);
    else
        assert_contains(e.text, expected[0]);
}

static void entry_point_and_command_combine_as_in_docker(void **state)
{
    (void)state;
    assert_runs(NULL, NULL, LIST("init", "--", "serve"));
    assert_runs(NULL, "sh", LIST("init", "--", "sh"));
    assert_runs("env", NULL, LIST("env"));
    assert_runs("env", "sh", LIST("env", "sh"));
    assert_runs("", "sh", LIST("sh"));
    assert_runs("", NULL, LIST("no command was given"));
}

static void the_request_overrides_the_image(void **state)
{
    (void)state;
    struct image image = image_with(LIST("init"), LIST("serve"));
    ProtobufCBinaryData env[] = {message_bytes("MODE="), message_bytes("PATHS=x")};
    Hedge__V1__Process wanted = HEDGE__V1__PROCESS__INIT;
    wanted.env = env;
    wanted.n_env = COUNT_OF(env);
    Hedge__V1__RunRequest request = HEDGE__V1__RUN_REQUEST__INIT;
    request.process = &wanted;
    struct err e;
    scoped_message Hedge__V1__Process *process = process_for_run(&request, &image, &e);
    assert_strings(process->env, process->n_env, LIST("PATH=/bin", "MODE=", "PATHS=x"));
    assert_string_equal(process->directory, "/srv");
    assert_string_equal(process->user, "app");
}

static void assert_refused(const Hedge__V1__Process *process, const char *cause)
{
    struct err e;
    assert_int_equal(process_check(process, &e), -1);
    assert_contains(e.text, cause);
    assert_null(strstr(e.text, "secret"));
}

static void what_cannot_be_executed_is_refused(void **state)
{
    (void)state;
    Hedge__V1__Process process = HEDGE__V1__PROCESS__INIT;
    process.directory = "relative";
    assert_refused(&process, "absolute");

    ProtobufCBinaryData variables[] = {
        message_bytes("secret"), message_bytes("=secret"), {0}, {4, (uint8_t *)"A=\0b"}};
    process.n_env = 1;
    for (process.env = variables; process.env < variables + COUNT_OF(variables); process.env++)
        assert_refused(&process, "NAME=VALUE");

    scoped_free uint8_t *huge = xcalloc(1, MIB);
    process.env = &(ProtobufCBinaryData){MIB, huge};
    assert_refused(&process, "over the limit");
}

static void assert_exit(uint32_t wait_status, bool oom_killed, uint32_t code, const char *reason)
{
    Hedge__Idm__Exit raw = HEDGE__IDM__EXIT__INIT;
    raw.wait_status = wait_status;
    raw.oom_killed = oom_killed;
    Hedge__V1__Exit exit = exit_from_zone(&raw);
    assert_int_equal(exit.code, code);
    assert_string_equal(exit.reason, reason);
}

static void wait_statuses_become_exit_codes(void **state)
{
    (void)state;
    assert_exit(0, false, 0, "Completed");
    assert_exit(0, true, 0, "Completed");
    assert_exit(W_EXITCODE(42, 0), false, 42, "Error");
    assert_exit(W_EXITCODE(137, 0), false, 137, "Error");
    assert_exit(SIGKILL, true, 137, "OOMKilled");
    assert_exit(SIGSEGV | WCOREFLAG, false, 139, "Error");
    assert_exit(UINT32_MAX, false, 255, "Error");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entry_point_and_command_combine_as_in_docker),
        cmocka_unit_test(the_request_overrides_the_image),
        cmocka_unit_test(what_cannot_be_executed_is_refused),
        cmocka_unit_test(wait_statuses_become_exit_codes),
    };
    return cmocka_run_group_tests_name("zoned-process", tests, NULL, NULL);
}
