#include "zone-init/calls.h"

#include <signal.h>

#include "lib/message.h"
#include "zone-init/call.h"
#include "zone-init/configure.h"
#include "zone-init/link.h"
#include "zone-init/loop.h"
#include "zone-init/report.h"
#include "zone-init/size.h"

static TAILQ_HEAD(, call) calls = TAILQ_HEAD_INITIALIZER(calls);

static void advance_configure(struct call *call)
{
    if (!configure_is_settled())
        return;
    if (configure_failure())
        call_fail(call, configure_failure());
    else
        call_succeed(call);
}

static void advance_resize(struct call *call)
{
    struct err e;
    if (!size_is_settled())
        return;
    if (size_result(&e) < 0)
        call_fail(call, &e);
    else
        call_succeed(call);
}

static void answer_start(struct call *call, struct identity *known)
{
    Hedge__V1__Identity identity = HEDGE__V1__IDENTITY__INIT;
    identity.uid = known->uid;
    identity.gid = known->gid;
    identity.groups = known->groups, identity.n_groups = known->group_count;
    call_end_with(call, from_zone(IDENTITY, .identity = &identity));
}

static void advance_start(struct call *call)
{
    struct container *container = call_require_container(call, call->request->start->container);
    if (!container || process_is_starting(&container->main))
        return;
    if (process_has_run(&container->main))
        answer_start(call, &container->main.child.identity);
    else
        call_fail_as(call, container->main.child.failure);
}

static void advance_signal(struct call *call)
{
    const Hedge__Idm__SignalContainer *request = call->request->signal;
    struct container *container = call_require_container(call, request->container);
    /* Signals are meant for the program, but SIGKILL also ends a start that hangs. */
    if (!container || (process_is_starting(&container->main) &&
                       !(request->signal == SIGKILL && container->main.child.alive)))
        return;
    struct err e;
    if (process_signal(&container->main, request->signal, &e) < 0)
        call_fail(call, &e);
    else
        call_succeed(call);
}

static void advance_remove(struct call *call)
{
    const struct container *container = container_find(call->request->remove->container);
    if (!container)
        call_succeed(call);
    else if (container->removal == REMOVAL_FAILED)
        call_fail(call, &container->removal_failure);
}

static void advance_request(struct call *call)
{
    switch (call->request->kind_case) {
    case TO_ZONE(CONFIGURE):
        return advance_configure(call);
    case TO_ZONE(RESIZE_ZONE):
        return advance_resize(call);
    case TO_ZONE(START):
        return advance_start(call);
    case TO_ZONE(SIGNAL):
        return advance_signal(call);
    case TO_ZONE(REMOVE):
        return advance_remove(call);
    default:
        return call_fail(call, &(struct err){ENOSYS, "this zone does not know that request"});
    }
}

/* Those that may hold something also advance once the stream has gone. */
static void advance_call(struct call *call)
{
    switch (call->request->kind_case) {
    case TO_ZONE(EXEC):
    case TO_ZONE(ATTACH):
        return process_call_advance(call);
    case TO_ZONE(DIAL):
        return dial_call_advance(call);
    case TO_ZONE(LINK):
    case TO_ZONE(UPDATE):
    case TO_ZONE(PUT_VOLUMES):
    case TO_ZONE(DROP_VOLUME):
    case TO_ZONE(READ_FILE):
        return errand_call_advance(call);
    default:
        if (call->stream)
            advance_request(call);
    }
}

void calls_advance(void)
{
    for (struct call *call = TAILQ_FIRST(&calls), *following; call; call = following) {
        following = TAILQ_NEXT(call, next);
        if (call->request)
            advance_call(call);
        if (call->stream || call->exec || call->errand)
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
        return size_apply(request->configure->size, false, e) < 0 ? -1
                                                                  : configure_apply(request->configure, e);
    case TO_ZONE(RESIZE_ZONE):
        return size_apply(request->resize_zone->size, request->resize_zone->give_back, e);
    case TO_ZONE(LINK):
        link_remember(request->link);
        return 0;
    case TO_ZONE(START):
        return container_start(request->start, e);
    case TO_ZONE(REMOVE):
        container_remove(request->remove->container);
        return 0;
    default:
        return 0;
    }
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
        return call->request->kind_case == TO_ZONE(DIAL) ? dial_call_receive(call, message)
                                                         : process_call_receive(call, message);
    loop_again();
    struct err failure;
    if (!message)
        call_fail(call, &(struct err){EBADMSG, "the zone cannot parse the request"});
    else if (apply_request(message, &failure) < 0)
        call_fail(call, &failure);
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
