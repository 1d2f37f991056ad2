/* The streaming server, between a socket of the test's and a toy zoned whose processes and servers echo. All
 * share one event loop, which runs while the test waits. */
#include <netinet/in.h>
#include <sys/resource.h>

#include "cri/stream/streams.h"
#include "lib/rpc-server.h"
#include "proto/zones.pb-c.h"
#include "tests/unit/stream-testing.h"

#define await(condition) \
    for (int idle_rounds = 0; !(condition); idle_rounds += sd_event_run(loop, 1000) == 0) \
    assert_in_range(idle_rounds, 0, 30000)
#define OUTPUT(kind, ...) \
    (&(Hedge__V1__Output){PROTOBUF_C_MESSAGE_INIT(&hedge__v1__output__descriptor), \
                          .kind_case = HEDGE__V1__OUTPUT__KIND_##kind, __VA_ARGS__})
#define SPDY(protocol) "Upgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: " protocol "\r\n"
#define WEBSOCKET(protocol) \
    "Upgrade: websocket\r\nSec-WebSocket-Key: a2V5\r\nSec-WebSocket-Version: 13\r\n" \
    "Sec-WebSocket-Protocol: " protocol "\r\n"

enum { ECHO_PORT = 7 };

static struct err e;
static sd_event *loop;
static struct streams *streams;
static int open_calls, inputs_ended;

static void end_call(void *call)
{
    open_calls--;
    rpc_finish(call, NULL);
}

static void ask_for_more(void *call)
{
    rpc_receive(call);
}

static void echo(void *call, const void *message)
{
    const Hedge__V1__Input *input = message;
    if (input->kind_case == HEDGE__V1__INPUT__KIND_DATA_END) {
        Hedge__V1__Exit exit = HEDGE__V1__EXIT__INIT;
        exit.code = 3;
        bool is_dial = text_equal(rpc_call_method(call), "Dial");
        rpc_send(call,
                 is_dial ? OUTPUT(OUTPUT, .output = {3, (uint8_t *)"bye"}) : OUTPUT(EXIT, .exit = &exit));
        inputs_ended++;
        end_call(call);
    } else {
        rpc_send(call, OUTPUT(OUTPUT, .output = input->data));
    }
}

static void begin_call(struct rpc_call *call, const void *message, void *service)
{
    (void)service;
    static const struct rpc_observer observer = {echo, ask_for_more, end_call};
    const Hedge__V1__Input *input = message;
    if (input->kind_case == HEDGE__V1__INPUT__KIND_DIAL && input->dial->port != ECHO_PORT) {
        rpc_refuse(call, ECONNREFUSED, "refused");
        return;
    }
    open_calls++;
    rpc_observe(call, &observer, call);
    rpc_receive(call);
}

static int set_up(void **state)
{
    static const struct rpc_method methods[] = {
        {"Exec", begin_call}, {"Attach", begin_call}, {"Dial", begin_call}, {NULL, NULL}};
    static struct rpc_server *server;
    if (scratch_enter(state) < 0 || sd_event_new(&loop) < 0)
        return -1;
    server = rpc_server_new(loop);
    rpc_server_add(server, &hedge__v1__zones__descriptor, methods, NULL);
    streams = streams_open(loop, rpc_peer_new(loop, "zoned", "api"), &e);
    return streams ? rpc_server_listen(server, "api", &e) : -1;
}

static char *exec_url(bool terminal, bool error_output)
{
    Runtime__V1__ExecRequest request = RUNTIME__V1__EXEC_REQUEST__INIT;
    request.cmd = (char *[]){"cat"};
    request.n_cmd = request.stdin = request.stdout = true;
    request.tty = terminal;
    request.stderr = error_output;
    return streams_exec_url(streams, "zone/main", &request, &e);
}

static char *ports_url(size_t count, int32_t *ports)
{
    Runtime__V1__PortForwardRequest request = RUNTIME__V1__PORT_FORWARD_REQUEST__INIT;
    request.port = ports;
    request.n_port = count;
    return streams_port_forward_url(streams, "zone", &request, &e);
}

struct client {
    int fd;
    struct bytes in, out;
    size_t read, sent;
    z_stream compressor;
    struct witness witness; /* of SPDY's frames */
};

#define scoped_client scoped(hang_up) struct client

static void hang_up(struct client *client)
{
    fd_close(&client->fd);
    bytes_clear(&client->in);
    bytes_clear(&client->out);
    deflateEnd(&client->compressor);
    witness_ends(&client->witness);
}

static bool push(struct client *client)
{
    ssize_t count = send(client->fd, client->out.data + client->sent, client->out.size - client->sent,
                         MSG_DONTWAIT | MSG_NOSIGNAL);
    client->sent += MAX(count, 0);
    return count > 0;
}

static struct bytes *exchange(struct client *client)
{
    uint8_t data[64 * 1024];
    push(client);
    ssize_t count = recv(client->fd, data, sizeof data, MSG_DONTWAIT);
    put(&client->in, data, MAX(count, 0));
    return &client->in;
}

/* Frees the URL, and returns the status. */
static long visit(struct client *client, char *url, const char *method, const char *headers)
{
    scoped_free char *whole = url;
    char *path = NULL;
    struct sockaddr_in address = {AF_INET, htons(strtoul(text_after(whole, "http://127.0.0.1:"), &path, 10)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    *client = (struct client){.fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    compressor_init(&client->compressor);
    assert_int_equal(connect(client->fd, (struct sockaddr *)&address, sizeof address), 0);
    scoped_free char *request =
        xasprintf("%s %s HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\n%s\r\n", method, path, headers);
    put(&client->out, request, strlen(request));
    const char *end = NULL;
    await((end = strstr((char *)exchange(client)->data, "\r\n\r\n")));
    client->read = end + 4 - (char *)client->in.data;
    return strtol((char *)client->in.data + strlen("HTTP/1.1"), NULL, 10);
}

/* Whether the SPDY frames so far end with this, as a witness writes them down. */
static bool hears(struct client *client, const char *ending)
{
    struct witness *witness = &client->witness;
    for (struct frame frame; next_spdy_frame(exchange(client), &client->read, &frame);) {
        if (frame.kind == (0x80030000 | RST_STREAM))
            witness_ended(witness, spdy_number(frame.data), true);
        else if (frame.kind < 0x80000000 && frame.size)
            witness_received(witness, frame.kind, frame.data, frame.size);
        else if (frame.flags & FIN)
            witness_ended(witness, frame.kind, false);
    }
    size_t length = strlen(ending);
    return witness->heard.size >= length &&
           memcmp(witness->heard.data + witness->heard.size - length, ending, length) == 0;
}

static void assert_refused(char *url, const char *method, const char *headers, long status, const char *why)
{
    scoped_client client;
    assert_int_equal(visit(&client, url, method, headers), status);
    await(strstr((char *)exchange(&client)->data, why));
}

static void bad_requests_are_told_why(void **state)
{
    (void)state;
    assert_null(exec_url(true, true));
    assert_contains(e.text, "tty and stderr");
    assert_null(ports_url(1, (int32_t[]){65536}));
    assert_contains(e.text, "port 65536");
    assert_null(ports_url(33, (int32_t[33]){1}));
    assert_contains(e.text, "limit of 32");

    char *url = exec_url(false, false);
    assert_refused(xstrdup(url), "PUT", "", 405, "GET or POST");
    assert_refused(xstrdup(url), "GET", "", 400, "must upgrade");
    assert_refused(url, "GET", SPDY("v4.channel.k8s.io"), 404, "unknown, used or expired");
    assert_refused(exec_url(false, false), "POST", SPDY("v2.channel.k8s.io"), 403, "v4.channel.k8s.io");
    assert_refused(exec_url(false, false), "GET", "Upgrade: websocket\r\n", 400, "version 13");
    assert_refused(ports_url(0, NULL), "GET", WEBSOCKET("v4.channel.k8s.io"), 400, "must name its ports");
}

static void open_exec(struct client *client)
{
    const char *headers = SPDY("v5.channel.k8s.io") "x-stream-protocol-version: v4.channel.k8s.io\r\n";
    assert_int_equal(visit(client, exec_url(false, false), "POST", headers), 101);
    assert_contains((char *)client->in.data, "Version: v4.channel.k8s.io\r\n");
    put_open(&client->out, &client->compressor, 1, "streamtype error");
    put_open(&client->out, &client->compressor, 3, "streamtype stdin");
    put_open(&client->out, &client->compressor, 5, "streamtype stdout");
}

static void an_exec_ends_with_its_status_after_its_output(void **state)
{
    (void)state;
    scoped_client client;
    open_exec(&client);
    put_open(&client.out, &client.compressor, 7, "streamtype stderr");
    put_data(&client.out, 3, FIN, LITERAL("hello"));
    await(hears(&client, "\"message\":\"3\"}]}}<end 3><end 5><end 1>"));
    assert_non_null(text_after((char *)client.witness.heard.data, "<reset 7><5>hello<1>{"));
}

static void a_client_that_does_not_read_is_held_back_and_loses_nothing(void **state)
{
    (void)state;
    static const uint8_t piece[1 << 20];
    scoped_client client;
    open_exec(&client);
    size_t pieces = 0;
    for (int idle_rounds = 0; idle_rounds < 200; assert_in_range(pieces, 1, 64)) {
        if (client.sent == client.out.size || !pieces) {
            put_data(&client.out, 3, 0, piece, sizeof piece);
            pieces++;
        }
        idle_rounds = push(&client) || sd_event_run(loop, 1000) ? 0 : idle_rounds + 1;
    }
    put_data(&client.out, 3, FIN, "", 0);
    await(hears(&client, "<end 1>"));
    const struct bytes *heard = &client.witness.heard;
    assert_ptr_equal(memmem(heard->data, heard->size, "<1>", 3), heard->data + 3 + pieces * sizeof piece);
}

static void a_client_that_leaves_ends_only_an_input_of_its_own(void **state)
{
    (void)state;
    for (int kind = 0; kind < 4; kind++) {
        Runtime__V1__AttachRequest request = RUNTIME__V1__ATTACH_REQUEST__INIT;
        request.stdin = request.stdout = true;
        request.tty = kind & 1;
        bool stdin_once = kind & 2;
        int before = inputs_ended;
        struct client client;
        char *url = streams_attach_url(streams, "zone/main", &request, stdin_once, &e);
        assert_int_equal(visit(&client, url, "GET", WEBSOCKET("v5.channel.k8s.io")), 101);
        await(open_calls == 1);
        hang_up(&client);
        await(open_calls == 0);
        assert_int_equal(inputs_ended - before, stdin_once && !request.tty);
    }
}

static void a_client_that_breaks_the_rules_is_hung_up_on(void **state)
{
    (void)state;
    scoped_client client;
    open_exec(&client);
    await((push(&client), open_calls == 1));
    put(&client.out, LITERAL("\x80\2\0\6\0\0\0\4"));
    push(&client);
    await(open_calls == 0 && recv(client.fd, &(char){0}, 1, MSG_DONTWAIT) == 0);
}

static void open_pair(struct client *client, uint32_t stream, const char *port)
{
    for (uint32_t i = 0; i < 2; i++) {
        scoped_free char *headers =
            xasprintf("streamtype %s port %s requestid %u", i ? "data" : "error", port, stream);
        put_open(&client->out, &client->compressor, stream + 2 * i, headers);
    }
    put_data(&client->out, stream, FIN, "", 0);
}

static void each_forwarded_connection_ends_by_itself(void **state)
{
    (void)state;
    scoped_client client;
    assert_int_equal(visit(&client, ports_url(0, NULL), "POST", SPDY("portforward.k8s.io")), 101);
    open_pair(&client, 1, "7");
    open_pair(&client, 5, "8");
    await(hears(&client, "<5>refused<end 7><end 5>"));
    open_pair(&client, 9, "7x");
    await(hears(&client, "from 1 to 65535<end 11><end 9>"));
    put_data(&client.out, 3, FIN, LITERAL("hello "));
    await(hears(&client, "<3>hello bye<end 3><end 1>"));

    for (uint32_t count = 0; count <= 256; count++)
        open_pair(&client, 101 + 4 * count, "7");
    await(hears(&client, "<reset 1125><reset 1127>") && open_calls == 256);
    hang_up(&client);
    await(open_calls == 0);
}

static void sessions_have_a_limit(void **state)
{
    (void)state;
    static struct client clients[512];
    for (int round = 0; round < 2; round++) {
        await(sd_event_run(loop, 10000) == 0);
        for (size_t i = 0; i < COUNT_OF(clients); i++)
            assert_int_equal(visit(&clients[i], ports_url(0, NULL), "GET", SPDY("portforward.k8s.io")), 101);
        assert_refused(ports_url(0, NULL), "GET", SPDY("portforward.k8s.io"), 503, "limit of 512");
        for (size_t i = 0; i < COUNT_OF(clients); i++)
            hang_up(&clients[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_requests_are_told_why),
        cmocka_unit_test(an_exec_ends_with_its_status_after_its_output),
        cmocka_unit_test(a_client_that_does_not_read_is_held_back_and_loses_nothing),
        cmocka_unit_test(a_client_that_leaves_ends_only_an_input_of_its_own),
        cmocka_unit_test(a_client_that_breaks_the_rules_is_hung_up_on),
        cmocka_unit_test(each_forwarded_connection_ends_by_itself),
        cmocka_unit_test(sessions_have_a_limit),
    };
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return cmocka_run_group_tests(tests, set_up, scratch_leave);
}
