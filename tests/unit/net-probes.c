/* Which frames keep a zone awake, and what is answered for one that sleeps. */
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <openssl/ssl.h>

#include "lib/message.h"
#include "network/probes/probes.h"
#include "tests/unit/lib-testing.h"

#define PROBE "GET /ok HTTP/1.1\r\nHost: a\r\nUser-Agent: kube-probe/1.34\r\n\r\n"
#define HOOK "GET /hook?a HTTP/1.1\r\n\r\n"
enum { KUBELETS = 4000, OTHERS = 4001, IP = 14, TCP = IP + 20, TO_ZONE = false, FROM_ZONE = true };

static struct frame frame;
static Hedge__Net__Probes known;
static struct probes probes;
static uint32_t sequences[2]; /* by direction */
static struct byte_queue heard;

static bool is_kubelets(const struct tcp_ends *ends, void *unused)
{
    (void)unused;
    return ends->port == KUBELETS && ends->zone_port == 80;
}

static void make(bool is_from_zone, uint16_t port, uint8_t flags, const void *data, size_t size)
{
    uint8_t *bytes = frame.wire.bytes;
    frame.size = TCP + sizeof(struct tcphdr) + size;
    memset(bytes, 0, frame.size);
    memcpy(bytes + 12, (uint8_t[]){8, 0, 0x45, 0, (frame.size - IP) >> 8, frame.size - IP}, 6);
    bytes[IP + 9] = IPPROTO_TCP;
    bytes[IP + 15] = 1 + is_from_zone, bytes[IP + 19] = 2 - is_from_zone;
    struct tcphdr tcp = {.th_sport = htons(is_from_zone ? 80 : port),
                         .th_dport = htons(is_from_zone ? port : 80),
                         .th_seq = htonl(sequences[is_from_zone]),
                         .th_off = 5,
                         .th_flags = flags};
    memcpy(mempcpy(bytes + TCP, &tcp, sizeof tcp), data, size);
    sequences[is_from_zone] += (uint32_t)size + !!(flags & TH_SYN);
}

static int start_afresh(void **state)
{
    (void)state;
    probes_free(&probes);
    byte_queue_clear(&heard);
    probes = (struct probes){.is_kubelets = is_kubelets, .terms = &known};
    /* Both wrap. */
    sequences[TO_ZONE] = sequences[FROM_ZONE] = UINT32_MAX - 20;
    return 0;
}

static bool overlooks_bytes(bool is_from_zone, uint16_t port, uint8_t flags, const void *data, size_t size)
{
    make(is_from_zone, port, flags, data, size);
    return probes_overlook(&probes, &frame, is_from_zone);
}
#define overlooks(is_from_zone, port, flags, text) \
    overlooks_bytes(is_from_zone, port, flags, text, sizeof(text) - 1)

static void connect_to_zone(void)
{
    start_afresh(NULL);
    assert_true(overlooks(TO_ZONE, KUBELETS, TH_SYN, ""));
    assert_true(overlooks(FROM_ZONE, KUBELETS, TH_SYN | TH_ACK, ""));
}

static void only_kubelets_probes_are_overlooked(void **state)
{
    (void)state;
    connect_to_zone();
    assert_true(overlooks(TO_ZONE, KUBELETS, TH_ACK, PROBE));
    assert_true(overlooks(FROM_ZONE, KUBELETS, TH_ACK, "HTTP/1.1 204 No Content\r\n"));
    assert_true(overlooks(FROM_ZONE, KUBELETS, TH_ACK, "its body"));
    assert_true(overlooks(TO_ZONE, KUBELETS, TH_ACK | TH_FIN, ""));
    assert_false(overlooks(TO_ZONE, OTHERS, TH_SYN, ""));
    assert_false(overlooks(TO_ZONE, OTHERS, TH_ACK, PROBE));
    assert_false(overlooks(FROM_ZONE, KUBELETS, TH_SYN, ""));

    connect_to_zone();
    assert_true(overlooks(TO_ZONE, KUBELETS, TH_ACK, "\x16\3\1"));
    assert_true(probes_are_under_way(&probes));
    assert_true(overlooks(FROM_ZONE, KUBELETS, TH_ACK | TH_FIN, "\x16\3\3"));
    assert_false(probes_are_under_way(&probes));
    connect_to_zone();
    known.tls_is_use = true;
    assert_false(overlooks(TO_ZONE, KUBELETS, TH_ACK, "\x16\3\1"));
    known.tls_is_use = false;
    connect_to_zone();
    assert_false(overlooks(TO_ZONE, KUBELETS, TH_ACK, HOOK));
}

static void a_probe_that_fails_is_a_use(void **state)
{
    (void)state;
    connect_to_zone();
    assert_true(overlooks(TO_ZONE, KUBELETS, TH_ACK, PROBE));
    assert_false(overlooks(FROM_ZONE, KUBELETS, TH_ACK, "HTTP/1.1 503 Busy\r\n"));
    connect_to_zone();
    assert_true(overlooks(TO_ZONE, KUBELETS, TH_ACK, PROBE));
    assert_false(overlooks(FROM_ZONE, KUBELETS, TH_ACK, "HTTP/1.1 301 \r\nLocation: https://a/\r\n"));
    connect_to_zone();
    assert_true(overlooks(TO_ZONE, KUBELETS, TH_ACK, PROBE));
    assert_false(overlooks(TO_ZONE, KUBELETS, TH_ACK | TH_FIN, ""));
    connect_to_zone();
    assert_true(overlooks(TO_ZONE, KUBELETS, TH_ACK, GRPC_PREFACE));
    assert_false(overlooks(TO_ZONE, KUBELETS, TH_ACK | TH_FIN, ""));
    assert_true(overlooks(TO_ZONE, KUBELETS, TH_SYN, ""));
    assert_false(overlooks(FROM_ZONE, KUBELETS, TH_RST | TH_ACK, ""));
}

/* The server speaks first, and each byte of the rest comes twice. */
static bool overlooks_health(const char *frames, size_t size)
{
    connect_to_zone();
    bool is_overlooked = overlooks(FROM_ZONE, KUBELETS, TH_ACK, "\0\0\0\4\0\0\0\0\0") &&
                         overlooks(TO_ZONE, KUBELETS, TH_ACK, GRPC_PREFACE);
    for (size_t i = 0; i < 2 * size; i++) {
        sequences[FROM_ZONE] -= i % 2;
        is_overlooked &= overlooks_bytes(FROM_ZONE, KUBELETS, TH_ACK, frames + i / 2, 1);
    }
    return is_overlooked && overlooks(TO_ZONE, KUBELETS, TH_ACK | TH_FIN, "");
}

static void a_grpc_probe_passes_only_with_serving(void **state)
{
    (void)state;
#define TRAILERS "\0\0\1\1\5\0\0\0\1\x88"
    static const char serving[] = "\0\0\5\0\0\0\0\0\1\0\0\0\0\2\0\0\2\0\0\0\0\0\1\x08\1" TRAILERS,
                      not_serving[] = "\0\0\7\0\0\0\0\0\1\0\0\0\0\2\x08\2" TRAILERS;
    assert_true(overlooks_health(serving, sizeof serving - 1));
    assert_false(overlooks_health(not_serving, sizeof not_serving - 1));
    assert_false(overlooks_health(TRAILERS, sizeof TRAILERS - 1));
}

/* Adds the answer to `heard`. */
static unsigned say(uint8_t flags, const void *data, size_t size)
{
    make(TO_ZONE, KUBELETS, flags, data, size);
    unsigned verdict = probes_answer(&probes, &frame);
    assert_true(verdict & PROBE_ANSWER && frame_parse(&frame) && frame.destination_port == KUBELETS);
    if (flags & TH_SYN)
        sequences[FROM_ZONE] = frame.sequence + 1;
    else
        assert_int_equal(frame.sequence, sequences[FROM_ZONE]);
    assert_int_equal(frame.acknowledged, sequences[TO_ZONE]);
    sequences[FROM_ZONE] += (uint32_t)frame.payload_size;
    byte_queue_add(&heard, frame.wire.bytes + frame.payload, frame.payload_size);
    return verdict;
}

/* In small pieces, of which each but the first repeats a byte. */
static unsigned say_slowly(const uint8_t *bytes, size_t size)
{
    enum { PIECE = 30 };
    unsigned verdict = 0;
    for (size_t at = 0; at < size; at += PIECE) {
        size_t repeated = at > 0;
        sequences[TO_ZONE] -= (uint32_t)repeated;
        verdict = say(TH_ACK, bytes + at - repeated, MIN(size - at, PIECE) + repeated);
    }
    return verdict;
}

static void connect_to_stand_in(void)
{
    start_afresh(NULL);
    assert_int_equal(say(TH_SYN, "", 0), PROBE_ANSWER);
    assert_int_equal(frame.tcp_flags, TH_SYN | TH_ACK);
}

static void assert_heard(const char *beginning)
{
    assert_true(heard.size >= strlen(beginning));
    assert_memory_equal(byte_queue_front(&heard), beginning, strlen(beginning));
}

static unsigned ask(const char *request)
{
    connect_to_stand_in();
    return say_slowly((const uint8_t *)request, strlen(request));
}

static void a_probe_is_answered_and_all_else_wakes(void **state)
{
    (void)state;
    assert_int_equal(ask(PROBE), PROBE_ANSWER);
    assert_heard("HTTP/1.1 200 ");
    assert_int_equal(say(TH_ACK | TH_FIN, "", 0), PROBE_ANSWER);
    assert_int_equal(frame.tcp_flags, TH_RST | TH_ACK);
    assert_int_equal(ask(HOOK), PROBE_ANSWER | PROBE_WAKE);
    assert_heard("HTTP/1.1 307 Waking\r\nLocation: /hook?a\r\n");
    assert_int_equal(ask("SSH-2.0"), PROBE_ANSWER | PROBE_WAKE);
    assert_int_equal(frame.tcp_flags, TH_RST | TH_ACK);
    scoped_free char *endless = xasprintf("GET /%*s", PROBE_REQUEST_MAX - 4, "");
    assert_int_equal(ask(endless), PROBE_ANSWER | PROBE_WAKE);

    make(TO_ZONE, OTHERS, TH_SYN, "", 0);
    assert_int_equal(probes_answer(&probes, &frame), PROBE_WAKE);
    /* A client of another port may have the same source as the probe. */
    make(TO_ZONE, KUBELETS, TH_ACK, PROBE, strlen(PROBE));
    frame.wire.bytes[TCP + 3]++;
    assert_int_equal(probes_answer(&probes, &frame), PROBE_WAKE);
}

static void the_end_of_an_older_probe_is_no_use(void **state)
{
    start_afresh(state);
    assert_true(overlooks(FROM_ZONE, KUBELETS, TH_ACK, "its body"));
    assert_true(overlooks(TO_ZONE, KUBELETS, TH_ACK | TH_FIN, "goodbye"));
    assert_false(overlooks(FROM_ZONE, OTHERS, TH_ACK, ""));

    make(TO_ZONE, KUBELETS, TH_ACK, "", 0);
    assert_int_equal(probes_answer(&probes, &frame), 0);
    make(TO_ZONE, KUBELETS, TH_ACK | TH_FIN, "goodbye", 7);
    assert_int_equal(probes_answer(&probes, &frame), PROBE_ANSWER);
    make(TO_ZONE, KUBELETS, TH_ACK, HOOK, strlen(HOOK));
    assert_int_equal(probes_answer(&probes, &frame), PROBE_WAKE);
    make(TO_ZONE, OTHERS, TH_ACK | TH_FIN, "", 0);
    assert_int_equal(probes_answer(&probes, &frame), PROBE_WAKE);
}

/* Leaves the decrypted answer in `heard`. */
static unsigned ask_by_tls(int version, const char *request)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL_CTX_set_max_proto_version(context, version);
    SSL *client = SSL_new(context);
    SSL_set_bio(client, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_connect_state(client);
    connect_to_stand_in();
    uint8_t bytes[2048];
    size_t size = 0;
    unsigned verdict = 0;
    for (bool has_asked = false; !has_asked;) {
        has_asked = SSL_write_ex(client, request, strlen(request), &size);
        assert_true(BIO_read_ex(SSL_get_wbio(client), bytes, sizeof bytes, &size));
        verdict = say_slowly(bytes, size);
        assert_true(BIO_write_ex(SSL_get_rbio(client), byte_queue_front(&heard), heard.size, &size));
        byte_queue_clear(&heard);
    }
    assert_true(SSL_read_ex(client, bytes, sizeof bytes, &size));
    byte_queue_add(&heard, bytes, size);
    SSL_free(client);
    SSL_CTX_free(context);
    return verdict;
}

static void an_https_probe_that_may_fail_wakes_the_zone_once(void **state)
{
    (void)state;
    known = (Hedge__Net__Probes)HEDGE__NET__PROBES__INIT;
    assert_int_equal(ask_by_tls(TLS1_2_VERSION, PROBE), PROBE_ANSWER);
    assert_heard("HTTP/1.1 200 ");

    known.others_may_fail = true;
    assert_int_equal(ask_by_tls(TLS1_3_VERSION, HOOK), PROBE_ANSWER | PROBE_WAKE);
    assert_heard("HTTP/1.1 307 Waking\r\nLocation: /hook?a\r\n");
    assert_int_equal(probes.new_https->request.len, 0);
    assert_int_equal(ask_by_tls(TLS1_3_VERSION, PROBE), PROBE_ANSWER | PROBE_WAKE);
    assert_heard("HTTP/1.1 307 Waking\r\nLocation: /ok\r\n");

    scoped_message Hedge__Net__HttpsProbe *learnt = pointer_take(probes.new_https);
    known.https = &learnt, known.n_https = 1;
    assert_int_equal(ask_by_tls(TLS1_3_VERSION, PROBE), PROBE_ANSWER);
    assert_heard("HTTP/1.1 200 ");
    learnt->port++;
    assert_int_equal(ask_by_tls(TLS1_3_VERSION, PROBE), PROBE_ANSWER | PROBE_WAKE);
    known = (Hedge__Net__Probes)HEDGE__NET__PROBES__INIT;
}

static int note_header(nghttp2_session *session, const nghttp2_frame *whose, const uint8_t *name,
                       size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags, void *notes)
{
    (void)session, (void)whose, (void)flags;
    byte_queue_add(notes, name, name_size);
    byte_queue_add(notes, value, value_size);
    return 0;
}

static int note_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data,
                     size_t size, void *notes)
{
    (void)session, (void)flags, (void)stream;
    byte_queue_add(notes, data, size);
    return 0;
}

static void nghttp2_understands_the_answer_to_a_grpc_probe(void **state)
{
    (void)state;
    static const char expected[] = ":status200content-typeapplication/grpc\0\0\0\0\2\x08\1grpc-status0";
    scoped(byte_queue_clear) struct byte_queue notes = {0};
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_session *client = NULL;
    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, note_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, note_data);
    nghttp2_session_client_new(&client, callbacks, &notes);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_submit_settings(client, 0, NULL, 0);
    nghttp2_nv method = {(uint8_t *)":method", (uint8_t *)"POST", 7, 4, 0};
    int32_t stream = nghttp2_submit_request(client, NULL, &method, 1, NULL, NULL);

    connect_to_stand_in();
    const uint8_t *bytes = NULL;
    for (ssize_t size; (size = nghttp2_session_mem_send(client, &bytes)) > 0;)
        assert_int_equal(say_slowly(bytes, (size_t)size), PROBE_ANSWER);
    assert_int_equal(nghttp2_session_mem_recv(client, byte_queue_front(&heard), heard.size), heard.size);
    assert_int_equal(notes.size, sizeof expected - 1);
    assert_memory_equal(byte_queue_front(&notes), expected, notes.size);
    assert_null(nghttp2_session_find_stream(client, stream));
    nghttp2_session_del(client);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_kubelets_probes_are_overlooked),
        cmocka_unit_test(a_probe_that_fails_is_a_use),
        cmocka_unit_test(a_grpc_probe_passes_only_with_serving),
        cmocka_unit_test(a_probe_is_answered_and_all_else_wakes),
        cmocka_unit_test(the_end_of_an_older_probe_is_no_use),
        cmocka_unit_test(an_https_probe_that_may_fail_wakes_the_zone_once),
        cmocka_unit_test(nghttp2_understands_the_answer_to_a_grpc_probe),
    };
    return cmocka_run_group_tests(tests, NULL, start_afresh);
}
