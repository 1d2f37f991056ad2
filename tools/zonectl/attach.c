#include "tools/zonectl/interrupts.h"
#include "tools/zonectl/log-reader.h"
#include "tools/zonectl/relay.h"
#include "tools/zonectl/verb.h"

static bool no_input;

static const struct option_spec options[] = {
    FLAG_OPTION(0, "no-stdin", &no_input, "do not pass standard input on"),
    {0},
};

static int attach(char **operands, struct err *e)
{
    static struct pinned pinned; /* the relay's threads outlive this function */
    interrupts_catch();
    if (api_pin(operands[0], &pinned, e) < 0)
        return -1;
    if (pinned.exited)
        return err_set(e, EBUSY, "%s has exited; \"zonectl logs\" shows its output", operands[0]);
    bool input = pinned.open_input && !no_input;
    struct log_reader earlier = {.target = pinned.target};
    if (relay_check_input(pinned.terminal, input, e) < 0 || log_reader_run(&earlier, false, e) < 0)
        return -1;
    struct relay relay = {.name = operands[0],
                          .target = pinned.target,
                          .position = earlier.position,
                          .terminal = pinned.terminal,
                          .input = input};
    return relay_run(&relay, NULL, e);
}

const struct verb attach_verb = {
    .name = "attach",
    .summary = "Join a running container's input and output",
    .details =
        "Shows output from now on, and exits with the container's code. The end of your input leaves the\n"
        "container's open. On a terminal, Ctrl-P Ctrl-Q detaches.",
    .syntax = {.options = options,
               .docker_only = "--detach-keys --sig-proxy",
               .operands = "NAME",
               .least = 1,
               .most = 1},
    .run = attach,
};
