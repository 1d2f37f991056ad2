/* Calls that lead to a process: exec and attach. */
#include "lib/units.h"
#include "zone-init/call.h"
#include "zone-init/enter.h"
#include "zone-init/size.h"

static void advance_attach(struct call *call)
{
    const struct container *container = call_require_container(call, call->request->attach->container);
    if (container && !process_is_starting(&container->main) && container->main.state != PROCESS_RUNNING)
        call_succeed(call);
}

static void spawn_exec(struct call *call)
{
    const Hedge__Idm__Exec *request = call->request->exec;
    struct container *container = call_require_container(call, request->container);
    if (!container || process_is_starting(&container->main) || !size_has_usual_cpus())
        return;
    scoped_free struct process *process = xcalloc(1, sizeof *process);
    struct err e;
    if (enter_exec(container, request->process, process, &e) < 0) {
        call_fail(call, &e);
        return;
    }
    if (request->timeout_ms)
        process->deadline = monotonic_ns() + request->timeout_ms * NS_PER_MS;
    call->exec = pointer_take(process);
}

static void relay_exec(struct call *call)
{
    if (!call->exec_announced)
        call_send(call, from_zone(EXEC_STARTED, .exec_started = &empty_message));
    call->exec_announced = true;
    process_relay(call->exec, call->stream, false);
    if (call->exec->state == PROCESS_FINISHED)
        idm_close(pointer_take(call->stream));
}

static void advance_exec(struct call *call)
{
    struct process *process = call->exec;
    struct container *container = container_find(call->request->exec->container);
    process_advance(process, container ? &container->cgroup : NULL);
    if (process->state == PROCESS_FAILED)
        call_fail_as(call, process->child.failure);
    else if (process_has_run(process) && call->stream)
        relay_exec(call);
    else if (process_has_run(process))
        process_abandon(process);

    if (!process->child.alive && (process->state == PROCESS_FAILED || process->state == PROCESS_FINISHED))
        free(pointer_take(call->exec));
}

/* The process that the call's later messages are for, or NULL while it is not ready for them. */
static struct process *addressee(const struct call *call)
{
    struct process *process = call->exec;
    if (call->request->kind_case == TO_ZONE(ATTACH)) {
        struct container *container = container_find(call->request->attach->container);
        process = container ? &container->main : NULL;
    }
    return process && process_has_run(process) ? process : NULL;
}

void process_call_advance(struct call *call)
{
    if (call->stream && call->request->kind_case == TO_ZONE(ATTACH))
        advance_attach(call);
    else if (call->stream && !call->exec)
        spawn_exec(call);
    if (call->exec)
        advance_exec(call);
    const struct process *process = call->stream && call->put_off ? addressee(call) : NULL;
    if (process && !input_is_busy(&process->input)) {
        call->put_off = false;
        idm_retry(call->stream);
    }
}

enum idm_verdict process_call_receive(struct call *call, const ToZone *message)
{
    struct process *process = addressee(call);
    bool is_input = message->kind_case == TO_ZONE(INPUT) || message->kind_case == TO_ZONE(INPUT_END);
    call->put_off = !process || (is_input && input_is_busy(&process->input));
    if (call->put_off)
        return IDM_LATER;

    struct err ignored;
    if (message->kind_case == TO_ZONE(INPUT))
        input_write(&process->input, message->input.data, message->input.len);
    else if (message->kind_case == TO_ZONE(INPUT_END))
        input_end(&process->input);
    else if (message->kind_case == TO_ZONE(RESIZE))
        input_resize(&process->input, message->resize->rows, message->resize->columns);
    else if (message->kind_case == TO_ZONE(EXEC_SIGNAL) && call->exec)
        process_signal(process, message->exec_signal, &ignored);
    return IDM_CONSUMED;
}
