#include "zone-init/call.h"

#include "lib/text.h"

Hedge__Idm__Empty empty_message = HEDGE__IDM__EMPTY__INIT;

void call_send(struct call *call, const FromZone *message)
{
    struct err e;
    if (call->stream)
        idm_send(call->stream, message, &e);
}

void call_end_with(struct call *call, const FromZone *message)
{
    call_send(call, message);
    if (call->stream)
        idm_close(pointer_take(call->stream));
}

void call_succeed(struct call *call)
{
    call_end_with(call, from_zone(DONE, .done = &empty_message));
}

void call_fail_as(struct call *call, struct failure failure)
{
    Hedge__Idm__Failure message = HEDGE__IDM__FAILURE__INIT;
    message.kind = failure.kind;
    message.text = text_make_printable(failure.err.text);
    call_end_with(call, from_zone(FAILURE, .failure = &message));
}

void call_fail(struct call *call, const struct err *e)
{
    call_fail_as(call, (struct failure){.err = *e});
}

struct container *call_require_container(struct call *call, uint32_t id)
{
    struct container *container = container_find(id);
    if (!container) {
        struct err e;
        err_record(&e, ENOENT, "the zone has no container %u", id);
        call_fail(call, &e);
    }
    return container;
}
