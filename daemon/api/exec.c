/* Exec: a relay between the client and one call in the zone, each side holding the other back. */
#include "daemon/api/api.h"
#include "daemon/lookup.h"
#include "daemon/process.h"
#include "daemon/warden-link.h"

/* How long after its timeout we still wait for the zone to say that it has killed the process. */
enum { TIMEOUT_SLACK_MS = 10000 };

struct exec {
    struct rpc_call *call;
    struct container *container;
    struct connection *to_zone; /* NULL once lost */
    struct watch watch;
    struct timer *deadline;
    bool client_done;
    bool held_back; /* by the client, since the deadline was last set */
};

static void exec_end(struct exec *exec, const struct err *failure)
{
    struct zone *zone = exec->container->zone;
    rpc_finish(exec->call, failure);
    connection_close(&exec->to_zone);
    timer_cancel(&exec->deadline);
    if (--zone->exec_count == 0 && zone->execs_waited_for)
        zone_changed(zone);
    zone_unwatch(zone, &exec->watch);
    container_unref(exec->container);
    free(exec);
}

static void end_with_exit(struct exec *exec, Hedge__V1__Exit exit)
{
    rpc_send(exec->call, output_of(EXIT, .exit = &exit));
    exec_end(exec, NULL);
}

static void end_with_error(struct exec *exec, const char *why)
{
    struct err e;
    err_record(&e, EIO, "exec in %s: %s", exec->container->zone->info->name, why);
    exec_end(exec, &e);
}

static void on_zone_changed(void *owner)
{
    struct exec *exec = owner;
    const struct zone *zone = exec->container->zone;
    if (exec->to_zone)
        return;
    if (zone_is_live(zone))
        end_with_error(exec, "the zone's warden ended, and the connection to the process with it");
    else if (zone->info->state == ZONE_STATE(STOPPED) || zone->stuck.code)
        end_with_exit(exec, exit_with_zone(zone->info));
}

static void on_lost(void *owner)
{
    struct exec *exec = owner;
    connection_close(&exec->to_zone);
    on_zone_changed(exec);
}

static void on_answer(void *owner, const void *message)
{
    struct exec *exec = owner;
    const Hedge__Idm__FromZone *answer = warden_answer(message);
    switch (answer->kind_case) {
    case FROM_ZONE(EXEC_STARTED):
        api_send_started(exec->call, exec->container);
        break;
    case FROM_ZONE(OUTPUT):
        rpc_send(exec->call, output_of(OUTPUT, .output = answer->output));
        break;
    case FROM_ZONE(ERROR_OUTPUT):
        rpc_send(exec->call, output_of(ERROR_OUTPUT, .error_output = answer->error_output));
        break;
    case FROM_ZONE(EXIT):
        end_with_exit(exec, exit_from_zone(answer->exit));
        return;
    case FROM_ZONE(FAILURE):
        if (exit_code_for_failure(answer->failure) == EXIT_START_FAILED)
            end_with_error(exec, answer->failure->text);
        else
            end_with_exit(
                exec, exit_make(exit_code_for_failure(answer->failure), "StartError", answer->failure->text));
        return;
    default:
        end_with_error(exec, "the zone's answer made no sense");
        return;
    }
    exec->held_back |= rpc_is_congested(exec->call);
    connection_pause(exec->to_zone, rpc_is_congested(exec->call));
}

static void on_client_drained(void *owner)
{
    struct exec *exec = owner;
    if (exec->to_zone)
        connection_pause(exec->to_zone, false);
}

static void want_input(void *owner)
{
    struct exec *exec = owner;
    if (exec->to_zone && !connection_backlog(exec->to_zone) && !exec->client_done)
        rpc_receive(exec->call);
}

static void on_client_message(void *owner, const void *message)
{
    struct exec *exec = owner;
    struct err e;
    exec->client_done = !message;
    if (exec->to_zone && api_relay_input(exec->to_zone, message, true, &e) < 0)
        exec_end(exec, &e);
    else
        want_input(exec);
}

static void on_cancelled(void *owner)
{
    exec_end(owner, NULL);
}

static void on_deadline(void *owner)
{
    /* The answer may be waiting behind output that the client is slow to take. */
    struct exec *exec = owner;
    if (exec->held_back) {
        exec->held_back = rpc_is_congested(exec->call);
        timer_set(&exec->deadline, exec->container->zone->zoned->loop, TIMEOUT_SLACK_MS, on_deadline, exec);
        return;
    }
    end_with_exit(owner,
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

static int exec_start(struct exec *exec, const Hedge__V1__ExecRequest *request, struct err *e)
{
    static const struct connection_observer observer = {on_answer, on_lost, want_input};
    struct zone *zone = exec->container->zone;
    Hedge__Idm__TerminalSize size;
    Hedge__Idm__Process process = process_for_zone(request->process, &size);
    Hedge__Idm__Exec start = HEDGE__IDM__EXEC__INIT;
    start.container = exec->container->number;
    start.process = &process;
    start.timeout_ms = request->timeout_ms;
    exec->to_zone = warden_call(zone, to_zone(EXEC, .exec = &start), &observer, exec, e);
    if (request->timeout_ms)
        timer_set(&exec->deadline, zone->zoned->loop, (uint64_t)request->timeout_ms + TIMEOUT_SLACK_MS,
                  on_deadline, exec);
    return exec->to_zone ? 0 : -1;
}

void api_exec(struct rpc_call *call, const void *message, void *service)
{
    static const struct rpc_observer observer = {on_client_message, on_client_drained, on_cancelled};
    const Hedge__V1__Input *input = message;
    struct container *container = NULL;
    struct err e;
    if (exec_check(input, &e) < 0 || !(container = lookup_container(service, input->exec->target, &e)) ||
        container_check_running(container, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    if (container->zone->exec_count >= EXECS_MAX) {
        rpc_refuse(call, ENOSPC, "zone %s is running its limit of %d execs", container->zone->info->name,
                   EXECS_MAX);
        return;
    }
    struct exec *exec = xcalloc(1, sizeof *exec);
    *exec = (struct exec){.call = call, .container = container_ref(container)};
    container->zone->exec_count++;
    zone_watch(container->zone, &exec->watch, on_zone_changed, exec);
    rpc_observe(call, &observer, exec);
    if (exec_start(exec, input->exec, &e) < 0)
        exec_end(exec, &e);
    else
        want_input(exec);
}
