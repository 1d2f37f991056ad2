/* Which frames keep a zone awake, and what is answered for one that sleeps. */
#include <netinet/tcp.h>

#include "network/probes.h"
#include "tests/unit/lib-testing.h"

#define PROBE "GET /ok HTTP/1.1\r\nHost: a\r\nUser-Agent: kube-probe/1.34\r\n\r\n"
enum { KUBELETS = 4000, OTHERS = 4001, IP = 14, TCP = IP + 20, TO_ZONE = false, FROM_ZONE = true };

static struct frame frame;
static struct probes probes;

static bool is_kubelets(const struct frame *syn, void *unused)
{
    (void)unused;
    return syn->source_port == KUBELETS;
}

static void make(bool is_from_zone, uint16_t port, uint8_t flags, const char *text)
{
    uint8_t *bytes = frame.wire.bytes;
    frame.size = TCP + sizeof(struct tcphdr) + strlen(text);
    memset(bytes, 0, frame.size);
    memcpy(bytes + 12, (uint8_t[]){8, 0, 0x45, 0, 0, frame.size - IP}, 6);
    bytes[IP + 9] = IPPROTO_TCP;
    bytes[IP + 15] = 1 + is_from_zone, bytes[IP + 19] = 2 - is_from_zone;
    struct tcphdr tcp = {.th_sport = htons(is_from_zone ? 80 : port),
                         .th_dport = htons(is_from_zone ? port : 80),
                         .th_seq = htonl(100),
                         .th_ack = htonl(7),
                         .th_off = 5,
                         .th_flags = flags};
    memcpy(mempcpy(bytes + TCP, &tcp, sizeof tcp), text, strlen(text) + 1);
}

static bool overlooks(bool is_from_zone, uint16_t port, uint8_t flags, const char *text)
{
    make(is_from_zone, port, flags, text);
    return probes_overlook(&probes, &frame, is_from_zone);
}

static void connect_kubelet(void)
{
    probes = (struct probes){.is_kubelets = is_kubelets};
    assert_true(overlooks(TO_ZONE, KUBELETS, TH_SYN, ""));
    assert_true(overlooks(FROM_ZONE, KUBELETS, TH_SYN | TH_ACK, ""));
}

static void only_a_plain_probe_that_passes_is_overlooked(void **state)
{
    (void)state;
    connect_kubelet();
    assert_true(overlooks(TO_ZONE, KUBELETS, TH_ACK, PROBE));
    assert_true(overlooks(FROM_ZONE, KUBELETS, TH_ACK, "HTTP/1.1 204 No Content\r\n"));
    assert_true(overlooks(FROM_ZONE, KUBELETS, TH_ACK, "its body"));
    assert_true(overlooks(TO_ZONE, KUBELETS, TH_ACK | TH_FIN, ""));
    assert_false(overlooks(TO_ZONE, OTHERS, TH_SYN, ""));
    assert_false(overlooks(TO_ZONE, OTHERS, TH_ACK, PROBE));
    assert_false(overlooks(FROM_ZONE, KUBELETS, TH_SYN, ""));

    connect_kubelet();
    assert_false(overlooks(TO_ZONE, KUBELETS, TH_ACK, "PRI * HTTP/2.0\r\n"));
    assert_true(overlooks(TO_ZONE, KUBELETS, TH_ACK, PROBE));
    assert_false(overlooks(FROM_ZONE, KUBELETS, TH_ACK, "HTTP/1.1 503 Busy\r\n"));
    assert_true(overlooks(TO_ZONE, KUBELETS, TH_ACK, PROBE));
    assert_false(overlooks(TO_ZONE, KUBELETS, TH_ACK | TH_FIN, ""));
    assert_true(overlooks(TO_ZONE, KUBELETS, TH_SYN, ""));
    assert_false(overlooks(FROM_ZONE, KUBELETS, TH_RST | TH_ACK, ""));
}

static void assert_answer(uint8_t flags, const char *text, unsigned verdict, uint8_t answer_flags,
                          const char *answer)
{
    make(TO_ZONE, KUBELETS, flags, text);
    assert_int_equal(probes_answer(&probes, &frame), verdict);
    assert_true(frame_parse(&frame) && frame.destination_port == KUBELETS && frame.sequence == 7);
    assert_int_equal(frame.acknowledged, 100 + strlen(text) + !!(flags & (TH_SYN | TH_FIN)));
    assert_int_equal(frame.tcp_flags, answer_flags);
    assert_memory_equal(frame.wire.bytes + frame.payload, answer, strlen(answer));
}

static void a_probe_is_answered_and_all_else_wakes(void **state)
{
    (void)state;
    probes = (struct probes){.is_kubelets = is_kubelets};
    assert_answer(TH_SYN, "", PROBE_ANSWER, TH_SYN | TH_ACK, "");
    assert_answer(TH_ACK, PROBE, PROBE_ANSWER, TH_FIN | TH_ACK, "HTTP/1.1 200 ");
    assert_answer(TH_ACK | TH_FIN, "", PROBE_ANSWER, TH_RST | TH_ACK, "");
    assert_answer(TH_ACK, "GET /hook?a HTTP/1.1\r\n\r\n", PROBE_ANSWER | PROBE_WAKE, TH_FIN | TH_ACK,
                  "HTTP/1.1 307 Waking\r\nLocation: /hook?a\r\n");
    assert_answer(TH_ACK, "\x16\3\1", PROBE_ANSWER | PROBE_WAKE, TH_RST | TH_ACK, "");
    make(TO_ZONE, OTHERS, TH_SYN, "");
    assert_int_equal(probes_answer(&probes, &frame), PROBE_WAKE);
    /* A client of another port may have the same source as the probe. */
    make(TO_ZONE, KUBELETS, TH_ACK, "GET / HTTP/1.1\r\n\r\n");
    frame.wire.bytes[TCP + 3]++;
    assert_int_equal(probes_answer(&probes, &frame), PROBE_WAKE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_plain_probe_that_passes_is_overlooked),
        cmocka_unit_test(a_probe_is_answered_and_all_else_wakes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
