/* Joins one of zoned's connections to one IDM call. */
#include "daemon/warden/warden.h"
#include "lib/message.h"

static void send_answer(struct connection *c, Hedge__Idm__FromZone *answer)
{
    Hedge__Warden__FromWarden message = HEDGE__WARDEN__FROM_WARDEN__INIT;
    message.kind_case = HEDGE__WARDEN__FROM_WARDEN__KIND_ANSWER;
    message.answer = answer;
    connection_send(c, &message);
}

static void end_call(struct connection *c)
{
    if (c->stream)
        idm_reset(pointer_take(c->stream));
    if (c->state != PEER_CLOSED)
        c->state = PEER_ENDING;
}

void call_fail(struct connection *c, const char *reason)
{
    Hedge__Idm__Failure failure = HEDGE__IDM__FAILURE__INIT;
    failure.text = (char *)reason;
    Hedge__Idm__FromZone answer = HEDGE__IDM__FROM_ZONE__INIT;
    answer.kind_case = HEDGE__IDM__FROM_ZONE__KIND_FAILURE;
    answer.failure = &failure;
    send_answer(c, &answer);
    end_call(c);
}

static bool is_expected(const struct connection *c, const Hedge__Idm__FromZone *message)
{
    bool exec = c->request == HEDGE__IDM__TO_ZONE__KIND_EXEC;
    bool dial = c->request == HEDGE__IDM__TO_ZONE__KIND_DIAL;
    bool read = c->request == HEDGE__IDM__TO_ZONE__KIND_READ_FILE;
    switch (message->kind_case) {
    case HEDGE__IDM__FROM_ZONE__KIND_FAILURE:
        return true;
    case HEDGE__IDM__FROM_ZONE__KIND_DONE:
        return dial || read ? c->stage == CALL_OUTPUT_ENDED : !exec;
    case HEDGE__IDM__FROM_ZONE__KIND_SHARED:
        return c->request == HEDGE__IDM__TO_ZONE__KIND_PUT_VOLUMES;
    case HEDGE__IDM__FROM_ZONE__KIND_IDENTITY:
        return c->request == HEDGE__IDM__TO_ZONE__KIND_START && message->identity->n_groups <= IDM_GROUPS_MAX;
    case HEDGE__IDM__FROM_ZONE__KIND_EXEC_STARTED:
        return exec && c->stage == CALL_ASKED;
    case HEDGE__IDM__FROM_ZONE__KIND_CONNECTED:
        return dial && c->stage == CALL_ASKED;
    case HEDGE__IDM__FROM_ZONE__KIND_OUTPUT:
        return read ? c->stage == CALL_ASKED && message->output.len <= c->read_limit
                    : c->stage == CALL_RUNNING;
    case HEDGE__IDM__FROM_ZONE__KIND_OUTPUT_END:
        return dial && c->stage == CALL_RUNNING;
    case HEDGE__IDM__FROM_ZONE__KIND_ERROR_OUTPUT:
    case HEDGE__IDM__FROM_ZONE__KIND_EXIT:
        return exec && c->stage == CALL_RUNNING;
    default:
        return false;
    }
}

/* Builds the answer anew, so that nothing but checked values reaches zoned. */
static void forward(struct connection *c, const Hedge__Idm__FromZone *message)
{
    Hedge__Idm__FromZone answer = HEDGE__IDM__FROM_ZONE__INIT;
    Hedge__Idm__Empty empty = HEDGE__IDM__EMPTY__INIT;
    Hedge__Idm__Failure failure = HEDGE__IDM__FAILURE__INIT;
    Hedge__Idm__Exit ending = HEDGE__IDM__EXIT__INIT;
    Hedge__Share__Pages pages = HEDGE__SHARE__PAGES__INIT;
    Hedge__V1__Identity identity = HEDGE__V1__IDENTITY__INIT;
    bool is_last = false;
    answer.kind_case = message->kind_case;
    switch (message->kind_case) {
    case HEDGE__IDM__FROM_ZONE__KIND_OUTPUT:
        answer.output = message->output;
        if (c->request == HEDGE__IDM__TO_ZONE__KIND_READ_FILE)
            c->stage = CALL_OUTPUT_ENDED;
        break;
    case HEDGE__IDM__FROM_ZONE__KIND_ERROR_OUTPUT:
        answer.error_output = message->error_output;
        break;
    case HEDGE__IDM__FROM_ZONE__KIND_EXEC_STARTED:
        answer.exec_started = &empty;
        c->stage = CALL_RUNNING;
        break;
    case HEDGE__IDM__FROM_ZONE__KIND_CONNECTED:
        answer.connected = &empty;
        c->stage = CALL_RUNNING;
        break;
    case HEDGE__IDM__FROM_ZONE__KIND_OUTPUT_END:
        answer.output_end = &empty;
        c->stage = CALL_OUTPUT_ENDED;
        break;
    case HEDGE__IDM__FROM_ZONE__KIND_FAILURE:
        failure.kind = message->failure->kind;
        failure.text = message->failure->text;
        answer.failure = &failure;
        is_last = true;
        break;
    case HEDGE__IDM__FROM_ZONE__KIND_EXIT:
        ending.wait_status = message->exit->wait_status;
        ending.oom_killed = message->exit->oom_killed;
        ending.timed_out = message->exit->timed_out;
        answer.exit = &ending;
        is_last = true;
        break;
    case HEDGE__IDM__FROM_ZONE__KIND_SHARED:
        pages.header_grant = message->shared->header_grant;
        pages.port = message->shared->port;
        answer.shared = &pages;
        is_last = true;
        break;
    case HEDGE__IDM__FROM_ZONE__KIND_IDENTITY:
        identity.uid = message->identity->uid;
        identity.gid = message->identity->gid;
        identity.groups = message->identity->groups, identity.n_groups = message->identity->n_groups;
        answer.identity = &identity;
        is_last = true;
        break;
    default:
        answer.done = &empty;
        is_last = true;
    }
    send_answer(c, &answer);
    if (is_last)
        end_call(c);
}

static int received(void *self, const struct idm_message *untrusted_message, struct err *e)
{
    struct connection *c = self;
    if (framed_backlog(&c->socket) && !c->warden->finishing)
        return IDM_LATER;
    scoped_message Hedge__Idm__FromZone *message = check_message(untrusted_message, e);
    if (!message)
        return -1;
    if (!is_expected(c, message))
        return check_refuse_kind(message, "in answer to a call", e);
    warden_note_bulk(c->warden);
    forward(c, message);
    return IDM_CONSUMED;
}

static void closed(void *self)
{
    struct connection *c = self;
    c->stream = NULL;
    end_call(c);
}

static bool is_follow_up(const Hedge__Idm__ToZone *request)
{
    return request->kind_case >= HEDGE__IDM__TO_ZONE__KIND_INPUT &&
           request->kind_case <= HEDGE__IDM__TO_ZONE__KIND_EXEC_SIGNAL;
}

static void begin(struct connection *c, const Hedge__Idm__ToZone *request)
{
    struct warden *w = c->warden;
    if (w->broken) {
        call_fail(c, w->broken);
        return;
    }
    if (!(c->stream = idm_open_call(w->link, c))) {
        call_fail(c, "the zone has too many calls in progress");
        return;
    }
    c->receiver = (struct receiver){received, closed};
    c->state = PEER_CALL;
    c->request = request->kind_case;
    if (request->kind_case == HEDGE__IDM__TO_ZONE__KIND_START)
        w->highest_container = MAX(w->highest_container, request->start->container);
    if (request->kind_case == HEDGE__IDM__TO_ZONE__KIND_READ_FILE)
        c->read_limit = request->read_file->last_bytes;
}

static bool may_follow(const struct connection *c, const Hedge__Idm__ToZone *request)
{
    if (c->request == HEDGE__IDM__TO_ZONE__KIND_DIAL)
        return request->kind_case == HEDGE__IDM__TO_ZONE__KIND_INPUT ||
               request->kind_case == HEDGE__IDM__TO_ZONE__KIND_INPUT_END;
    return is_follow_up(request) &&
           (c->request == HEDGE__IDM__TO_ZONE__KIND_EXEC || c->request == HEDGE__IDM__TO_ZONE__KIND_ATTACH);
}

int call_take(struct connection *c, const Hedge__Idm__ToZone *request, struct err *e)
{
    bool is_first = c->state == PEER_NEW;
    if (is_first ? is_follow_up(request) : !may_follow(c, request))
        return err_set(e, EPROTO, "a message of kind %d is out of place in a call", (int)request->kind_case);
    if (is_first)
        begin(c, request);
    if (c->stream && idm_send(c->stream, request, e) < 0)
        call_fail(c, e->text);
    return 0;
}
