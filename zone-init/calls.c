#include "zone-init/calls.h"

#include <signal.h>

#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"
#include "zone-init/configure.h"
#include "zone-init/container.h"
#include "zone-init/loop.h"
#include "zone-init/report.h"

struct call {
    struct idm_stream *stream; /* NULL once it is answered or lost */
    ToZone *request;           /* NULL until it arrives */
    bool put_off;              /* a later message waits for the process */
    struct process *exec;      /* outlives the stream */
    bool exec_announced;
    TAILQ_ENTRY(call) next;
};

static TAILQ_HEAD(, call) calls = TAILQ_HEAD_INITIALIZER(calls);
static Hedge__Idm__Empty empty = HEDGE__IDM__EMPTY__INIT;

static void answer(struct call *call, const FromZone *message)
{
    if (!call->stream)
        return;
    struct err e;
    idm_send(call->stream, message, &e);
    idm_close(pointer_take(call->stream));
}

static void succeed(struct call *call)
{
    answer(call, from_zone(DONE, .done = &empty));
}

static void fail_as(struct call *call, struct failure failure)
{
    Hedge__Idm__Failure message = HEDGE__IDM__FAILURE__INIT;
    message.kind = failure.kind;
    message.text = text_make_printable(failure.err.text);
    answer(call, from_zone(FAILURE, .failure = &message));
}

static void fail(struct call *call, const struct err *e)
{
    fail_as(call, (struct failure){.err = *e});
}

/* Fails the call if there is none. */
static struct container *require_container(struct call *call, uint32_t id)
{
    struct container *container = container_find(id);
    if (!container) {
        struct err e;
        err_record(&e, ENOENT, "the zone has no container %u", id);
        fail(call, &e);
    }
    return container;
}

static bool is_starting(const struct process *process)
{
    return process->state == PROCESS_UNBORN || process->state == PROCESS_STARTING;
}

static void advance_configure(struct call *call)
{
    if (!configure_is_settled())
        return;
    if (configure_failure())
        fail(call, configure_failure());
    else
        succeed(call);
}

static void advance_start(struct call *call)
{
    const struct container *container = require_container(call, call->request->start->container);
    if (!container || is_starting(&container->main))
        return;
    if (process_has_run(&container->main))
        succeed(call);
    else
        fail_as(call, container->main.child.failure);
}

static void advance_signal(struct call *call)
{
    const Hedge__Idm__SignalContainer *request = call->request->signal;
    struct container *container = require_container(call, request->container);
    /* Signals are meant for the program, but SIGKILL also ends a start that hangs. */
    if (!container ||
        (is_starting(&container->main) && !(request->signal == SIGKILL && container->main.child.alive)))
        return;
    struct err e;
    if (process_signal(&container->main, request->signal, &e) < 0)
        fail(call, &e);
    else
        succeed(call);
}

static void advance_remove(struct call *call)
{
    const struct container *container = container_find(call->request->remove->container);
    if (!container)
        succeed(call);
    else if (container->removal == REMOVAL_FAILED)
        fail(call, &container->removal_failure);
}

static void advance_attach(struct call *call)
{
    const struct container *container = require_container(call, call->request->attach->container);
    if (container && !is_starting(&container->main) && container->main.state != PROCESS_RUNNING)
        succeed(call);
}

static void spawn_exec(struct call *call)
{
    const Hedge__Idm__Exec *request = call->request->exec;
    struct container *container = require_container(call, request->container);
    if (!container || is_starting(&container->main))
        return;
    scoped_free struct process *process = xcalloc(1, sizeof *process);
    struct err e;
    if (container_exec(container, request->process, process, &e) < 0) {
        fail(call, &e);
        return;
    }
    if (request->timeout_ms)
        process->deadline = monotonic_ns() + request->timeout_ms * NS_PER_MS;
    call->exec = pointer_take(process);
}

static void relay_exec(struct call *call)
{
    struct err e;
    if (!call->exec_announced)
        idm_send(call->stream, from_zone(EXEC_STARTED, .exec_started = &empty), &e);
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
        fail_as(call, process->child.failure);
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

static void advance_request(struct call *call)
{
    switch (call->request->kind_case) {
    case TO_ZONE(CONFIGURE):
        return advance_configure(call);
    case TO_ZONE(START):
        return advance_start(call);
    case TO_ZONE(SIGNAL):
        return advance_signal(call);
    case TO_ZONE(REMOVE):
        return advance_remove(call);
    case TO_ZONE(ATTACH):
        return advance_attach(call);
    case TO_ZONE(EXEC):
        return spawn_exec(call);
    default:
        return fail(call, &(struct err){ENOSYS, "this zone does not know that request"});
    }
}

static void advance_call(struct call *call)
{
    if (call->stream && !call->exec)
        advance_request(call);
    if (call->exec)
        advance_exec(call);
    const struct process *process = call->stream && call->put_off ? addressee(call) : NULL;
    if (process && !input_is_busy(&process->input)) {
        call->put_off = false;
        idm_retry(call->stream);
    }
}

void calls_advance(void)
{
    for (struct call *call = TAILQ_FIRST(&calls), *following; call; call = following) {
        following = TAILQ_NEXT(call, next);
        if (call->request)
            advance_call(call);
        if (call->stream || call->exec)
            continue;
        TAILQ_REMOVE(&calls, call, next);
        message_free(call->request);
        free(call);
    }
}

static int apply_request(const ToZone *request, struct err *e)
{
    switch (request->kind_case) {
    case TO_ZONE(CONFIGURE):
        report_set_interval(request->configure->heartbeat_ms);
        return configure_apply(request->configure, e);
    case TO_ZONE(START):
        return container_start(request->start, e);
    case TO_ZONE(REMOVE):
        container_remove(request->remove->container);
        return 0;
    default:
        return 0;
    }
}

static enum idm_verdict apply_later_message(struct call *call, const ToZone *message)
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

static int on_opened(void *link_owner, struct idm_stream *stream, struct err *e)
{
    (void)link_owner, (void)e;
    struct call *call = xcalloc(1, sizeof *call);
    call->stream = stream;
    idm_set_owner(stream, call);
    TAILQ_INSERT_TAIL(&calls, call, next);
    return 0;
}

/* A bad request fails its call, never the link. */
static int on_received(void *owner, const struct idm_message *received, struct err *e)
{
    (void)e;
    struct call *call = owner;
    scoped_message ToZone *message =
        hedge__idm__to_zone__unpack(NULL, received->size, received->untrusted_data);
    if (message && call->request)
        return apply_later_message(call, message);
    loop_again();
    struct err failure;
    if (!message)
        fail(call, &(struct err){EBADMSG, "the zone cannot parse the request"});
    else if (apply_request(message, &failure) < 0)
        fail(call, &failure);
    else
        call->request = pointer_take(message);
    return IDM_CONSUMED;
}

static void on_writable(void *owner)
{
    (void)owner;
    loop_again();
}

static void on_closed(void *owner)
{
    struct call *call = owner;
    call->stream = NULL;
    loop_again();
}

const struct idm_handlers call_handlers = {on_opened, on_received, on_writable, on_closed};
