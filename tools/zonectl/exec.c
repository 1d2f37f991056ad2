#include "lib/text.h"
#include "tools/zonectl/interrupts.h"
#include "tools/zonectl/process.h"
#include "tools/zonectl/relay.h"
#include "tools/zonectl/verb.h"

static Hedge__V1__ExecRequest request = HEDGE__V1__EXEC_REQUEST__INIT;
static struct process_options given;

static const struct option_spec options[] = {
    PROCESS_OPTIONS(given),
    {0, "timeout", "DURATION", option_duration, &request.timeout_ms, "kill it after this long, such as 30s"},
    {0},
};

static int exec(char **operands, struct err *e)
{
    char **command = operands + 1 + text_equal(operands[1], "--");
    if (!command[0])
        return err_set(e, EINVAL, "expected a command after \"--\"");
    if (command[0][0] == '-')
        return err_set(e, EINVAL, "\"%s\" is not a command; options go before the zone's name", command[0]);
    if (relay_check_input(given.terminal, given.interactive, e) < 0)
        return -1;
    request.target = operands[0];
    request.process = process_describe(&given, command);
    Hedge__V1__Input input = HEDGE__V1__INPUT__INIT;
    input.kind_case = HEDGE__V1__INPUT__KIND_EXEC;
    input.exec = &request;
    interrupts_catch();
    struct rpc_stream *stream = api_open(ZONES, "Exec", &input, true, e);
    struct relay relay = {
        .name = operands[0], .terminal = given.terminal, .input = given.interactive, .close_input = true};
    return stream ? relay_run(&relay, stream, e) : -1;
}

const struct verb exec_verb = {
    .name = "exec",
    .summary = "Run a command in a running container",
    .details =
        "NAME is ZONE or ZONE/CONTAINER, and options end there. Exit codes are those of \"zonectl run\".",
    .syntax = {.options = options,
               .docker_only = "-d --detach --detach-keys --privileged",
               .operands = "NAME COMMAND [ARGUMENT...]",
               .least = 2,
               .most = ANY_NUMBER,
               .takes_command = true},
    .passes_exit_code = true,
    .run = exec,
};
