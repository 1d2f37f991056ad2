/* Exec: another process in a container. */
#include "daemon/api/relay.h"
#include "daemon/lookup.h"
#include "daemon/process.h"
#include "daemon/warden-link.h"

/* How long after its timeout we still wait for the zone to say that it has killed the process. */
enum { TIMEOUT_SLACK_MS = 10000 };

static void end_with_exit(struct relay *exec, Hedge__V1__Exit exit)
{
    rpc_send(exec->call, output_of(EXIT, .exit = &exit));
    relay_end(exec, NULL);
}

static void on_zone_stopped(struct relay *exec)
{
    end_with_exit(exec, exit_with_zone(exec->zone->info));
}

static bool on_answer(struct relay *exec, const Hedge__Idm__FromZone *answer)
{
    switch (answer->kind_case) {
    case FROM_ZONE(EXEC_STARTED):
        api_send_started(exec->call, exec->zone, exec->container, 0);
        return true;
    case FROM_ZONE(OUTPUT):
        rpc_send(exec->call, output_of(OUTPUT, .output = answer->output));
        return true;
    case FROM_ZONE(ERROR_OUTPUT):
        rpc_send(exec->call, output_of(ERROR_OUTPUT, .error_output = answer->error_output));
        return true;
    case FROM_ZONE(EXIT):
        end_with_exit(exec, exit_from_zone(answer->exit));
        return false;
    case FROM_ZONE(FAILURE):
        if (exit_code_for_failure(answer->failure) == EXIT_START_FAILED)
            relay_fail(exec, EIO, answer->failure->text);
        else
            end_with_exit(
                exec, exit_make(exit_code_for_failure(answer->failure), "StartError", answer->failure->text));
        return false;
    default:
        relay_fail(exec, EIO, "the zone's answer made no sense");
        return false;
    }
}

static void on_deadline(void *owner)
{
    /* The answer may be waiting behind output that the client is slow to take. */
    struct relay *exec = owner;
    if (exec->held_back) {
        exec->held_back = rpc_is_congested(exec->call);
        timer_set(&exec->deadline, exec->zone->zoned->loop, TIMEOUT_SLACK_MS, on_deadline, exec);
        return;
    }
    end_with_exit(exec,
                  exit_make(EXIT_KILLED, "TimedOut", "the zone did not confirm that it killed the process"));
}

static int exec_check(const Hedge__V1__Input *input, struct err *e)
{
    if (input->kind_case != INPUT(EXEC))
        return err_set(e, EINVAL, "the first message of an exec must be `exec`");
    if (!input->exec->process || input->exec->process->n_args == 0)
        return err_set(e, EINVAL, "no command was given");
    return process_check(input->exec->process, e);
}

void api_exec(struct rpc_call *call, const void *message, void *service)
{
    static const struct relay_kind kind = {"exec", true, on_answer, on_zone_stopped};
    const Hedge__V1__Input *input = message;
    struct container *container = NULL;
    struct err e;
    if (exec_check(input, &e) < 0 || !(container = lookup_container(service, input->exec->target, &e)) ||
        container_check_running(container, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    if (container->zone->info->sleep) {
        Hedge__V1__Exit exit = exit_make(0, "Asleep", "");
        rpc_reply(call, output_of(EXIT, .exit = &exit));
        return;
    }
    Hedge__Idm__TerminalSize size;
    Hedge__Idm__Process process = process_for_zone(input->exec->process, &size);
    Hedge__Idm__Exec request = HEDGE__IDM__EXEC__INIT;
    request.container = container->number;
    request.process = &process;
    request.timeout_ms = input->exec->timeout_ms;
    struct relay *exec = relay_start((struct relay){.kind = &kind,
                                                    .call = call,
                                                    .zone = container->zone,
                                                    .container = container,
                                                    .is_probe = input->exec->is_probe},
                                     to_zone(EXEC, .exec = &request));
    if (exec && request.timeout_ms)
        timer_set(&exec->deadline, exec->zone->zoned->loop, (uint64_t)request.timeout_ms + TIMEOUT_SLACK_MS,
                  on_deadline, exec);
}
