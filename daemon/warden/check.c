/* What any message from a zone must satisfy, whichever stream it is on. */
#include <string.h>

#include "daemon/warden/warden.h"
#include "lib/message.h"
#include "lib/text.h"

enum { FAILURE_TEXT_MAX = 1024, LAST_SIGNAL = 64 };

static int check_exit(const Hedge__Idm__Exit *ending, struct err *e)
{
    uint32_t status = ending->wait_status, signal = status & 0x7f;
    bool exited = status <= 0xffff && (status & 0xff) == 0;
    bool killed = status <= 0xff && signal >= 1 && signal <= LAST_SIGNAL;
    return exited || killed ? 0 : err_set(e, EPROTO, "%#x is not the status of a process that ended", status);
}

static int check_output(size_t size, struct err *e)
{
    if (size > IDM_OUTPUT_MAX)
        return err_set(e, EPROTO, "%zu bytes of output in one message are too many", size);
    return 0;
}

static void tame_failure(Hedge__Idm__Failure *failure)
{
    if (strlen(failure->text) > FAILURE_TEXT_MAX)
        failure->text[FAILURE_TEXT_MAX] = '\0';
    text_make_printable(failure->text);
    if (!protobuf_c_enum_descriptor_get_value(&hedge__idm__failure__kind__descriptor, (int)failure->kind))
        failure->kind = HEDGE__IDM__FAILURE__KIND__OTHER;
}

static int check_values(Hedge__Idm__FromZone *message, struct err *e)
{
    switch (message->kind_case) {
    case HEDGE__IDM__FROM_ZONE__KIND_FAILURE:
        tame_failure(message->failure);
        return 0;
    case HEDGE__IDM__FROM_ZONE__KIND_OUTPUT:
        return check_output(message->output.len, e);
    case HEDGE__IDM__FROM_ZONE__KIND_ERROR_OUTPUT:
        return check_output(message->error_output.len, e);
    case HEDGE__IDM__FROM_ZONE__KIND_EXIT:
        return check_exit(message->exit, e);
    case HEDGE__IDM__FROM_ZONE__KIND_HEARTBEAT:
        if (message->heartbeat->n_containers > IDM_CONTAINERS_MAX)
            return err_set(e, EPROTO, "a heartbeat lists %zu containers", message->heartbeat->n_containers);
        return 0;
    default:
        return 0;
    }
}

Hedge__Idm__FromZone *check_message(const struct idm_message *message, struct err *e)
{
    scoped_message Hedge__Idm__FromZone *untrusted =
        hedge__idm__from_zone__unpack(NULL, message->size, message->untrusted_data);
    if (!untrusted) {
        err_record(e, EPROTO, "a message is not valid protobuf");
        return NULL;
    }
    return check_values(untrusted, e) < 0 ? NULL : pointer_take(untrusted);
}

int check_refuse_kind(const Hedge__Idm__FromZone *message, const char *where, struct err *e)
{
    const ProtobufCFieldDescriptor *kind =
        protobuf_c_message_descriptor_get_field(message->base.descriptor, message->kind_case);
    return err_set(e, EPROTO, "unexpected %s %s", kind ? kind->name : "kind of message", where);
}
