/* lib/rpc-client and lib/rpc-peer against lib/rpc-server, whose loop runs on a second thread. The methods are
 * borrowed from the zone API and given toy meanings. */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "lib/mailbox.h"
#include "lib/message.h"
#include "lib/rpc-client.h"
#include "lib/rpc-peer.h"
#include "lib/rpc-server.h"
#include "lib/rpc-wire.h"
#include "lib/socket.h"
#include "proto/zones.pb-c.h"
#include "tests/unit/lib-testing.h"

#define ZONES (&hedge__v1__zones__descriptor)

enum { PIECE = 32 * 1024, PIECES = 400, IN_FLIGHT_MAX = 160 };

static struct err e;
static struct rpc_server *server;
static struct rpc_client *client;
static sem_t held, cancelled;
static atomic_uint produced, consumed;
static uint8_t filler[PIECE];

static void get(struct rpc_call *call, const void *request, void *service)
{
    (void)service;
    char *target = ((const Hedge__V1__Target *)request)->target;
    Hedge__V1__Zone zone = HEDGE__V1__ZONE__INIT;
    zone.name = target;
    struct err failure;
    err_record(&failure, ENOENT, "no such zone: %s", target);
    if (target[0] == '!')
        rpc_finish(call, &failure);
    else
        rpc_reply(call, &zone);
}

static void send_output(struct rpc_call *call, ProtobufCBinaryData data, uint64_t position)
{
    Hedge__V1__Output output = HEDGE__V1__OUTPUT__INIT;
    output.kind_case = HEDGE__V1__OUTPUT__KIND_OUTPUT;
    output.output = data;
    output.position = position;
    rpc_send(call, &output);
}

static void on_cancelled(void *call)
{
    rpc_finish(call, NULL);
    sem_post(&cancelled);
}

static void flood(void *call)
{
    while (!rpc_is_congested(call) && produced < PIECES)
        send_output(call, (ProtobufCBinaryData){PIECE, filler}, ++produced);
    if (produced == PIECES)
        rpc_finish(call, NULL);
}

/* Floods the client, and finishes with a receive pending. */
static void attach(struct rpc_call *call, const void *request, void *service)
{
    (void)request, (void)service;
    static const struct rpc_observer observer = {.drained = flood, .cancelled = on_cancelled};
    produced = 0;
    rpc_observe(call, &observer, call);
    rpc_receive(call);
    flood(call);
}

static void echo(void *call, const void *message)
{
    const Hedge__V1__Input *input = message;
    struct err failure;
    err_record(&failure, ENOSPC, "the disk is full");
    if (!input || input->kind_case == HEDGE__V1__INPUT__KIND_SIGNAL)
        rpc_finish(call, input ? &failure : NULL);
    else
        send_output(call, input->data, ++consumed);
}

static void ask_for_more(void *call)
{
    rpc_receive(call);
}

/* Echoes, taking the next input only once the last has gone out. */
static void exec(struct rpc_call *call, const void *request, void *service)
{
    (void)service;
    static const struct rpc_observer observer = {echo, ask_for_more, on_cancelled};
    consumed = 0;
    rpc_observe(call, &observer, call);
    echo(call, request);
}

static void never_called(void *call, const void *message)
{
    (void)call, (void)message;
    abort();
}

/* Never answers. A client that goes away must not look like one that has sent everything. */
static void run(struct rpc_call *call, const void *request, void *service)
{
    (void)request, (void)service;
    static const struct rpc_observer observer = {.received = never_called, .cancelled = on_cancelled};
    rpc_observe(call, &observer, call);
    rpc_receive(call);
    sem_post(&held);
}

static void *serve(void *loop)
{
    sd_event_loop(loop);
    return NULL;
}

static int set_up(void **state)
{
    static const struct rpc_method methods[] = {
        {"Get", get}, {"Attach", attach}, {"Exec", exec}, {"Run", run}, {0}};
    sd_event *loop = NULL;
    sem_init(&held, 0, 0);
    sem_init(&cancelled, 0, 0);
    if (scratch_enter(state) < 0 || sd_event_new(&loop) < 0)
        return -1;
    server = rpc_server_new(loop);
    rpc_server_add(server, ZONES, methods, NULL);
    if (rpc_server_listen(server, "api", &e) < 0 || thread_start(serve, loop, &e) < 0)
        return -1;
    alarm(120); /* a fault here is usually a hang */
    return (client = rpc_client_connect("api", &e)) ? 0 : -1;
}

static void *call_with_target(struct rpc_client *through, const char *method, char *text)
{
    Hedge__V1__Target target = HEDGE__V1__TARGET__INIT;
    target.target = text;
    return rpc_client_call(through, ZONES, method, &target, &e);
}

static Hedge__V1__Input data_input(void)
{
    Hedge__V1__Input input = HEDGE__V1__INPUT__INIT;
    input.kind_case = HEDGE__V1__INPUT__KIND_DATA;
    input.data = (ProtobufCBinaryData){PIECE, filler};
    return input;
}

static struct rpc_stream *open_stream(const char *method)
{
    Hedge__V1__Input input = data_input();
    return rpc_stream_open(client, ZONES, method, &input, true);
}

static void unary_calls_carry_small_and_large_messages(void **state)
{
    (void)state;
    for (size_t size = 0; size <= 4 * MIB; size = size ? size * 32 : 4) {
        scoped_free char *name = memset(xcalloc(size + 1, 1), 'n', size);
        scoped_message Hedge__V1__Zone *zone = call_with_target(client, "Get", name);
        assert_true(zone && text_equal(zone->name, name));
    }
}

static void failures_keep_their_code_and_text(void **state)
{
    (void)state;
    assert_null(call_with_target(client, "Get", "!\u00e9 100%\n"));
    assert_int_equal(e.code, ENOENT);
    assert_string_equal(e.text, "no such zone: !\u00e9 100%\n");
    assert_null(call_with_target(client, "Wait", ""));
    assert_int_equal(e.code, ENOSYS);
    assert_null(rpc_client_connect("absent", &e));
    assert_string_equal(e.text, "connect to absent: No such file or directory");
}

static void a_message_over_the_limit_is_refused_and_the_connection_goes_on(void **state)
{
    (void)state;
    scoped_free char *name = memset(xcalloc(RPC_MESSAGE_MAX + 1, 1), 'n', RPC_MESSAGE_MAX);
    assert_null(call_with_target(client, "Get", name));
    assert_string_equal(e.text, "a message of 16777221 bytes is over the limit of 16 MiB");
    scoped_message void *zone = call_with_target(client, "Get", "");
    assert_non_null(zone);
}

static void a_message_of_another_type_is_refused(void **state)
{
    (void)state;
    Hedge__V1__Target target = HEDGE__V1__TARGET__INIT;
    target.target = "\xff";
    assert_null(rpc_client_call(client, ZONES, "Exec", &target, &e));
    assert_int_equal(e.code, EINVAL);
    assert_string_equal(e.text, "a message is not a valid Input");
}

/* More calls at once, and more cancellations, than nghttp2 allows by default. */
static void thousands_of_calls_share_a_connection_and_may_all_be_cancelled(void **state)
{
    (void)state;
    static struct rpc_stream *streams[3000];
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        streams[i] = rpc_stream_open(client, ZONES, "Run", &empty, true);
        sem_wait(&held);
    }
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        rpc_stream_free(streams[i]);
        sem_wait(&cancelled);
    }
    scoped_message void *zone = call_with_target(client, "Get", "");
    assert_non_null(zone);
}

/* A client that neither reads nor cancels. */
static void a_call_is_cancelled_at_its_deadline_or_when_its_client_vanishes(void **state)
{
    (void)state;
    struct rpc_wire wire;
    rpc_wire_open(&wire, socket_connect("api", &e), false);
    struct rpc_exchange *exchanges[2];
    for (uint64_t timeout_ms = 0; timeout_ms < COUNT_OF(exchanges); timeout_ms++) {
        exchanges[timeout_ms] = rpc_exchange_call(&wire, ZONES, "Run", (struct rpc_header){0}, timeout_ms);
        rpc_exchange_send(exchanges[timeout_ms], &(Hedge__V1__Empty)HEDGE__V1__EMPTY__INIT);
        rpc_wire_write(&wire);
        sem_wait(&held);
    }
    sem_wait(&cancelled);
    rpc_exchange_free(exchanges[0]);
    rpc_exchange_free(exchanges[1]);
    rpc_wire_close(&wire);
    sem_wait(&cancelled);
}

static void an_unknown_call_is_refused_before_any_message_and_the_limit_of_headers_is_told(void **state)
{
    (void)state;
    struct rpc_wire wire;
    rpc_wire_open(&wire, socket_connect("api", &e), false);
    struct rpc_exchange *exchange = rpc_exchange_call(&wire, ZONES, "Absent", (struct rpc_header){0}, 0);
    for (rpc_wire_write(&wire); !exchange->closed; rpc_wire_read(&wire))
        poll(&(struct pollfd){.fd = wire.fd, .events = POLLIN}, 1, -1);
    assert_int_equal(rpc_status_check(&exchange->status, &e), -1);
    assert_int_equal(e.code, ENOSYS);
    assert_int_equal(nghttp2_session_get_remote_settings(wire.session, NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE),
                     64 * KIB);
    assert_int_equal(nghttp2_session_get_local_settings(wire.session, NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE),
                     64 * KIB);
    rpc_exchange_free(exchange);
    rpc_wire_close(&wire);
}

static void timeouts_are_read_in_every_unit(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint64_t milliseconds;
    } cases[] = {{"2H", 7200000},  {"2M", 120000},    {"2S", 2000}, {"2m", 2}, {"2001u", 3}, {"0n", 1},
                 {"99999999H", 0}, {"100000000m", 0}, {"-1S", 0},   {"S", 0},  {"2", 0},     {"2SS", 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(rpc_timeout_parse(cases[i].text), cases[i].milliseconds);
    scoped_free char *two_days = rpc_timeout_format(172799999);
    assert_string_equal(two_days, "172800S");
}

static void a_client_that_speaks_no_http2_is_dropped(void **state)
{
    (void)state;
    static const char request[] = "GET /version HTTP/1.1\r\nHost: localhost\r\n\r\n";
    scoped_fd int fd = socket_connect("api", &e);
    assert_int_equal(write(fd, request, sizeof request), sizeof request);
    assert_int_equal(poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, -1), 1);
}

static void assert_receives_all(struct rpc_stream *stream, atomic_uint *server_count)
{
    for (uint64_t position = 1; position <= PIECES; position++) {
        scoped_message Hedge__V1__Output *output = NULL;
        assert_int_equal(rpc_stream_receive(stream, &output, &e), 1);
        assert_true(output && output->position == position && output->output.len == PIECE);
        assert_in_range(*server_count, position, position + IN_FLIGHT_MAX);
        /* A whole call on the same connection gives the server time to run ahead if it can. */
        message_free(call_with_target(client, "Get", ""));
    }
    void *none = NULL;
    assert_int_equal(rpc_stream_receive(stream, &none, &e), 0);
    assert_int_equal(rpc_stream_receive(stream, &none, &e), 0);
}

static void a_slow_reader_holds_the_server_back_and_loses_nothing(void **state)
{
    (void)state;
    scoped_stream struct rpc_stream *stream = open_stream("Attach");
    assert_receives_all(stream, &produced);
}

static void *send_pieces(void *stream)
{
    Hedge__V1__Input input = data_input();
    for (unsigned sent = 1; sent < PIECES; sent++)
        if (!rpc_stream_send(stream, &input) || sent > consumed + IN_FLIGHT_MAX)
            return NULL;
    return rpc_stream_send(stream, NULL) ? stream : NULL;
}

static void a_slow_server_holds_the_sender_back_and_loses_nothing(void **state)
{
    (void)state;
    scoped_stream struct rpc_stream *stream = open_stream("Exec");
    pthread_t sender;
    void *sent_all = NULL;
    assert_int_equal(pthread_create(&sender, NULL, send_pieces, stream), 0);
    assert_receives_all(stream, &consumed);
    pthread_join(sender, &sent_all);
    assert_non_null(sent_all);
}

static void a_failure_midway_stops_the_sender_and_follows_the_output(void **state)
{
    (void)state;
    scoped_stream struct rpc_stream *stream = open_stream("Exec");
    Hedge__V1__Input input = HEDGE__V1__INPUT__INIT;
    input.kind_case = HEDGE__V1__INPUT__KIND_SIGNAL;
    while (rpc_stream_send(stream, &input))
        input = data_input();
    scoped_message void *echoed = NULL;
    assert_int_equal(rpc_stream_receive(stream, &echoed, &e), 1);
    assert_null(rpc_stream_result(stream, &e));
    assert_int_equal(e.code, ENOSPC);
    assert_string_equal(e.text, "the disk is full");
}

static void *cancel_once_held(void *stream)
{
    sem_wait(&held);
    rpc_stream_cancel(stream);
    return NULL;
}

static void cancelling_reaches_both_ends(void **state)
{
    (void)state;
    for (int round = 0; round < 50; round++) {
        scoped_stream struct rpc_stream *stream = open_stream("Run");
        pthread_t canceller;
        assert_int_equal(pthread_create(&canceller, NULL, cancel_once_held, stream), 0);
        assert_null(rpc_stream_result(stream, &e));
        assert_int_equal(e.code, ECANCELED);
        pthread_join(canceller, NULL);
        sem_wait(&cancelled);
    }
}

static void a_congested_server_learns_that_the_client_has_gone(void **state)
{
    (void)state;
    struct rpc_stream *stream = open_stream("Attach");
    scoped_message void *first = NULL;
    assert_int_equal(rpc_stream_receive(stream, &first, &e), 1);
    rpc_stream_free(stream);
    sem_wait(&cancelled);
    assert_in_range(produced, 1, IN_FLIGHT_MAX);
}

static void a_silent_server_times_out_and_a_lost_one_is_enotconn(void **state)
{
    (void)state;
    scoped_fd int listener = socket_listen("mute", &e);
    struct rpc_client *other = rpc_client_connect("mute", &e);
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    scoped_stream struct rpc_stream *hasty = rpc_stream_open(other, ZONES, "List", &empty, false);
    scoped_stream struct rpc_stream *patient = rpc_stream_open(other, ZONES, "List", &empty, false);
    rpc_stream_set_timeout(hasty, 1);
    assert_null(rpc_stream_result(hasty, &e));
    assert_int_equal(e.code, ETIMEDOUT);
    fd_close(&listener);
    assert_null(rpc_stream_result(patient, &e));
    assert_int_equal(e.code, ENOTCONN);
    assert_null(call_with_target(other, "Get", ""));
    assert_int_equal(e.code, ENOTCONN);
    rpc_client_close(other);
}

/* What a peer's call has come to so far. */
struct outcome {
    struct rpc_request *request;
    uint64_t position;
    struct err failure;
};

static void note_end(void *owner, const struct err *failure)
{
    ((struct outcome *)owner)->failure = failure ? *failure : (struct err){0};
}

static void note_answer(void *owner, void *answer, const struct err *failure)
{
    assert_true(!answer != !failure);
    note_end(owner, failure);
}

static void note_and_pause(void *owner, const void *message)
{
    struct outcome *outcome = owner;
    assert_int_equal(((const Hedge__V1__Output *)message)->position, ++outcome->position);
    assert_in_range(produced, outcome->position, outcome->position + IN_FLIGHT_MAX);
    rpc_request_pause(outcome->request, true);
}

static sd_event *peer_loop(void)
{
    static sd_event *loop;
    assert_true(loop || sd_event_new(&loop) >= 0);
    return loop;
}

static int ask_through(struct rpc_peer *peer, char *text, uint64_t timeout_ms)
{
    struct outcome outcome = {0};
    Hedge__V1__Target target = HEDGE__V1__TARGET__INIT;
    target.target = text;
    rpc_ask(&outcome.request, (struct rpc_target){peer, ZONES, "Get", timeout_ms}, &target, note_answer,
            &outcome);
    assert_non_null(outcome.request);
    while (outcome.request)
        sd_event_run(peer_loop(), UINT64_MAX);
    return outcome.failure.code;
}

static void a_peer_finds_its_server_whenever_it_is_there(void **state)
{
    (void)state;
    static struct rpc_peer *peer;
    peer = rpc_peer_new(peer_loop(), "toy", "moving");
    assert_int_equal(ask_through(peer, "", 0), EHOSTDOWN);
    scoped_fd int mute = socket_listen("moving", &e);
    assert_int_equal(ask_through(peer, "", 1), ETIMEDOUT);
    fd_close(&mute);
    assert_int_equal(unlink("moving") | symlink("api", "moving"), 0);
    assert_int_equal(ask_through(peer, "", 0), 0);
    assert_int_equal(ask_through(peer, "!", 0), ENOENT);
}

static void a_paused_peer_holds_the_server_back_and_a_cancelled_one_tells_it(void **state)
{
    (void)state;
    static const struct rpc_listener listener = {.received = note_and_pause, .ended = note_end};
    static struct rpc_peer *peer;
    peer = rpc_peer_new(peer_loop(), "toy", "api");
    for (uint64_t wanted = 1; wanted <= PIECES; wanted *= PIECES) {
        struct outcome outcome = {.failure.code = EINPROGRESS};
        Hedge__V1__Input input = data_input();
        rpc_open(&outcome.request, (struct rpc_target){peer, ZONES, "Attach", 0}, &input, true, &listener,
                 &outcome);
        while (outcome.request && (outcome.position < wanted || wanted == PIECES)) {
            rpc_request_pause(outcome.request, false);
            assert_int_equal(ask_through(peer, "", 0), 0);
        }
        rpc_cancel(&outcome.request);
        assert_int_equal(ask_through(peer, "", 0), 0);
        if (wanted < PIECES)
            sem_wait(&cancelled);
        assert_int_equal(outcome.position, wanted);
        assert_int_equal(outcome.failure.code, wanted < PIECES ? EINPROGRESS : 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unary_calls_carry_small_and_large_messages),
        cmocka_unit_test(failures_keep_their_code_and_text),
        cmocka_unit_test(a_message_over_the_limit_is_refused_and_the_connection_goes_on),
        cmocka_unit_test(a_message_of_another_type_is_refused),
        cmocka_unit_test(thousands_of_calls_share_a_connection_and_may_all_be_cancelled),
        cmocka_unit_test(a_call_is_cancelled_at_its_deadline_or_when_its_client_vanishes),
        cmocka_unit_test(an_unknown_call_is_refused_before_any_message_and_the_limit_of_headers_is_told),
        cmocka_unit_test(timeouts_are_read_in_every_unit),
        cmocka_unit_test(a_client_that_speaks_no_http2_is_dropped),
        cmocka_unit_test(a_slow_reader_holds_the_server_back_and_loses_nothing),
        cmocka_unit_test(a_slow_server_holds_the_sender_back_and_loses_nothing),
        cmocka_unit_test(a_failure_midway_stops_the_sender_and_follows_the_output),
        cmocka_unit_test(cancelling_reaches_both_ends),
        cmocka_unit_test(a_congested_server_learns_that_the_client_has_gone),
        cmocka_unit_test(a_silent_server_times_out_and_a_lost_one_is_enotconn),
        cmocka_unit_test(a_peer_finds_its_server_whenever_it_is_there),
        cmocka_unit_test(a_paused_peer_holds_the_server_back_and_a_cancelled_one_tells_it),
    };
    return cmocka_run_group_tests_name("rpc-round-trip", tests, set_up, scratch_leave);
}
