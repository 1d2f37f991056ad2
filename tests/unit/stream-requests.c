/* Tickets, the choice of a protocol, and the JSON of a command's streams. */
#include "cri/stream/command-json.h"
#include "cri/stream/protocols.h"
#include "cri/stream/tickets.h"
#include "tests/unit/lib-testing.h"

static struct err e;
static struct tickets tickets = {TAILQ_HEAD_INITIALIZER(tickets.all), 0};

static char *issue(uint64_t now_ms)
{
    char word[] = "true", *command[] = {word};
    Runtime__V1__ExecRequest request = RUNTIME__V1__EXEC_REQUEST__INIT;
    request.cmd = command;
    request.n_cmd = 1;
    const char *path = ticket_issue(&tickets, (struct ticket){"zone/main", .exec = &request}, now_ms, &e);
    return path ? xstrdup(path) : NULL;
}

static bool redeems(const char *path, uint64_t now_ms)
{
    scoped(ticket_free) struct ticket *ticket = ticket_redeem(&tickets, path, now_ms);
    if (ticket) {
        assert_string_equal(ticket->target, "zone/main");
        assert_string_equal(ticket->exec->cmd[0], "true");
    }
    return ticket != NULL;
}

static void a_ticket_works_once_and_for_a_minute(void **state)
{
    (void)state;
    scoped_free char *first = issue(1000), *second = issue(1000);
    assert_non_null(text_after(first, "/exec/"));
    scoped_free char *shorter = xstrndup(first, strlen(first) - 1), *longer = xasprintf("%s/", first);
    assert_false(redeems(shorter, 1000) || redeems(longer, 1000) || redeems("", 1000));
    assert_true(redeems(first, 60999));
    assert_false(redeems(first, 60999));
    assert_false(redeems(second, 61000));
    assert_int_equal(tickets.count, 0);
}

static void waiting_tickets_have_a_limit(void **state)
{
    (void)state;
    for (uint64_t now_ms = 0; now_ms < TICKETS_MAX; now_ms++)
        free(issue(now_ms));
    assert_null(issue(TICKET_LIFE_MS - 1));
    assert_contains(e.text, "limit of 1000");
    scoped_free char *after_one_expired = issue(TICKET_LIFE_MS);
    assert_true(redeems(after_one_expired, TICKET_LIFE_MS));
}

static void the_clients_first_offer_that_suits_is_taken(void **state)
{
    (void)state;
    static const struct {
        const char *offers;
        bool websocket, for_ports;
        const char *chosen;
    } cases[] = {
        {"v5.channel.k8s.io,v4.channel.k8s.io,channel.k8s.io", false, false, "v4.channel.k8s.io"},
        {"v5.channel.k8s.io, v4.channel.k8s.io", true, false, "v5.channel.k8s.io"},
        {" ,chat,\tchannel.k8s.io,v5.channel.k8s.io", true, false, "channel.k8s.io"},
        {"portforward.k8s.io", false, true, "portforward.k8s.io"},
        {"SPDY/3.1+portforward.k8s.io", true, true, "SPDY/3.1+portforward.k8s.io"},
        {"v5.channel.k8s.io,v4.base64.channel.k8s.io", true, true, "v4.base64.channel.k8s.io"},
        {"", true, false, ""},
        {"", true, true, ""},
        {"", false, false, NULL},
        {"chat,", true, false, NULL},
        {"v4.channel.k8s.io.x,v4.channel", true, false, NULL},
        {"portforward.k8s.io", false, false, NULL},
        {"v4.channel.k8s.io", false, true, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct protocol *protocol =
            protocol_choose(cases[i].offers, cases[i].websocket, cases[i].for_ports, &e);
        assert_string_equal(protocol ? protocol->name : "none", cases[i].chosen ?: "none");
    }
    assert_string_equal(e.text, "the client offers none of the protocols portforward.k8s.io");
}

static void a_websocket_key_is_proved_as_in_the_rfc(void **state)
{
    (void)state;
    assert_string_equal(websocket_prove("dGhlIHNhbXBsZSBub25jZQ==").text, "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
    assert_true(header_lists("h2c, WebSocket", "websocket"));
    assert_false(header_lists("websockets", "websocket"));
}

static int read_sizes(struct resize_reader *reader, const char *text)
{
    return resize_read(reader, (const uint8_t *)text, strlen(text), &e);
}

static void terminal_sizes_may_be_cut_anywhere(void **state)
{
    (void)state;
    struct resize_reader reader = {0};
    assert_int_equal(read_sizes(&reader, "{\"Width\":8"), 0);
    assert_int_equal(read_sizes(&reader, "0,\"Height\":24}\n{\"width\""), 1);
    assert_true(reader.columns == 80 && reader.rows == 24);
    assert_int_equal(read_sizes(&reader, ":1}{\"HEIGHT\":65535,\"x\":1}\n"), 1);
    assert_true(reader.columns == 0 && reader.rows == 65535);

    static const char *const bad[] = {"}", "[]}", "{\"Width\":-1}", "{\"Width\":65536}",
                                      "{\"Height\":\"2\"}"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(read_sizes(&(struct resize_reader){0}, bad[i]), -1);
        assert_contains(e.text, "not of the form");
    }
    scoped_free char *endless = xasprintf("{%256s", "");
    assert_int_equal(read_sizes(&(struct resize_reader){0}, endless), -1);
    assert_contains(e.text, "limit of 256 bytes");
}

static void assert_status(const char *failure, uint32_t code, bool plain, const char *expected)
{
    scoped_free char *text = status_text(failure, code, plain);
    assert_string_equal(text, expected);
}

static void an_end_is_told_as_clients_expect(void **state)
{
    (void)state;
    assert_status(NULL, 0, true, "");
    assert_status(NULL, 3, true, "command terminated with exit code 3");
    assert_status(NULL, 0, false, "{\"metadata\":{},\"status\":\"Success\"}");
    assert_status(
        NULL, 256, false,
        "{\"metadata\":{},\"status\":\"Failure\",\"message\":\"command terminated with exit code 255\","
        "\"reason\":\"NonZeroExitCode\","
        "\"details\":{\"causes\":[{\"reason\":\"ExitCode\",\"message\":\"255\"}]}}");
    assert_status("no \"x\xff\x1b\"", 127, false,
                  "{\"metadata\":{},\"status\":\"Failure\",\"message\":\"no \\\"x??\\\"\"}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ticket_works_once_and_for_a_minute),
        cmocka_unit_test(waiting_tickets_have_a_limit),
        cmocka_unit_test(the_clients_first_offer_that_suits_is_taken),
        cmocka_unit_test(a_websocket_key_is_proved_as_in_the_rfc),
        cmocka_unit_test(terminal_sizes_may_be_cut_anywhere),
        cmocka_unit_test(an_end_is_told_as_clients_expect),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
