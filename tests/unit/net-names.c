/* The name filter against messages and segments that no resolver or TCP would send. tests/filter has the
 * rest. */
#include <netinet/tcp.h>

#include "network/names/gate.h"
#include "tests/unit/lib-testing.h"

#define QUERY(name) "\x12\x34\1\0\0\1\0\0\0\0\0\0" name "\0\0\1\0\1"
#define GOOD QUERY("\4good\3org")
#define EVIL QUERY("\4evil\3org")
#define FRAMED(query) "\0\32" query
/* good.org is cdn.good.org for 60 s, which is 192.0.2.7 for 300. */
#define ANSWER \
    "\x12\x34\x81\x80\0\1\0\2\0\0\0\0\4good\3org\0\0\1\0\1" \
    "\xc0\x0c\0\5\0\1\0\0\0\74\0\6\3cdn\xc0\x0c" \
    "\xc0\x26\0\1\0\1\0\0\1\54\0\4\xc0\0\2\7"

static struct gate *gate;
static struct frame frame;
static struct dns_address last_learnt;

static bool learn(const struct dns_address *address, const struct placed_rule *rule, const char *name)
{
    (void)rule;
    assert_string_equal(name, "good.org");
    last_learnt = *address;
    return true;
}

static void blocked(const struct frame *seen, bool is_sent, const char *name, uint32_t decided_by)
{
    (void)seen, (void)is_sent, (void)decided_by;
    assert_true(text_is_word(name, HOST_NAME_LENGTH_MAX, ""));
}

static int set_up(void **state)
{
    static struct placed_rule rule = {
        .rule = {.host = HOST_NAME, .name = "good.org"}, .layer = LAYER_POD, .id = 1000};
    static const struct policy policy = {&rule, 1, 0};
    static const struct gate_owner owner = {&policy, learn, blocked};
    (void)state;
    free(gate);
    gate = gate_new(&owner);
    return 0;
}

struct segment {
    bool is_answer;
    uint8_t flags;
    uint32_t sequence, acknowledged;
};

/* An IPv4 frame between port 53 and port 53 of 0.0.0.0, which is all that the gate looks at. */
static enum gate_verdict pass(uint8_t protocol, struct segment segment, const void *payload, size_t size)
{
    size_t header = protocol == IPPROTO_TCP ? 20 : 8, total = 20 + header + size;
    uint8_t *ip = (uint8_t *)memset(frame.wire.bytes, 0, 128) + 14, *transport = ip + 20;
    ip[0] = 0x45, ip[2] = (uint8_t)(total >> 8), ip[3] = (uint8_t)total, ip[9] = protocol;
    uint32_t words[] = {0,
                        htonl(protocol == IPPROTO_TCP ? segment.sequence : (uint32_t)(header + size) << 16),
                        htonl(segment.acknowledged), htonl(0x5000U << 16 | (uint32_t)segment.flags << 16)};
    memcpy(transport, words, sizeof words);
    memcpy(transport + header, payload, size);
    frame.size = 14 + total;
    assert_true(frame_parse(&frame));
    return gate_pass(gate, &frame, !segment.is_answer);
}

#define pass_udp(text, ...) pass(IPPROTO_UDP, (struct segment){__VA_ARGS__}, text, sizeof(text) - 1)
#define pass_tcp(text, ...) pass(IPPROTO_TCP, (struct segment){__VA_ARGS__}, text, sizeof(text) - 1)

static void an_alias_gives_its_ttl_to_the_address(void **state)
{
    (void)state;
    assert_int_equal(pass_udp(GOOD, .flags = 0), GATE_TO_RESOLVER);
    assert_int_equal(pass_udp(ANSWER, .is_answer = true), GATE_TO_ZONE);
    assert_string_equal(address_format(&last_learnt.address).text, "192.0.2.7");
    assert_int_equal(last_learnt.ttl, 60);
}

static void only_a_plain_query_for_the_name_passes(void **state)
{
    (void)state;
    assert_int_equal(pass_udp(QUERY("\10good.org"), .flags = 0), GATE_TO_ZONE);
    assert_int_equal(pass_udp(QUERY("\4good\xc0\x0c"), .flags = 0), GATE_DROP);
    assert_int_equal(
        pass_udp("\x12\x34\1\0\0\2\0\0\0\0\0\0\4good\3org\0\0\1\0\1\4evil\0\0\1\0\1", .flags = 0), GATE_DROP);
    assert_int_equal(pass_udp("\x12\x34\x28\0\0\1\0\0\0\0\0\0\4good\3org\0\0\6\0\1", .flags = 0), GATE_DROP);
}

static void shake_hands(void)
{
    assert_int_equal(pass_tcp("", .flags = TH_SYN, .sequence = UINT32_MAX), GATE_TO_RESOLVER);
    assert_int_equal(pass_tcp("", .is_answer = true, .flags = TH_SYN | TH_ACK, .acknowledged = 0),
                     GATE_TO_ZONE);
}

static void no_order_of_segments_hides_a_query(void **state)
{
    (void)state;
    shake_hands();
    for (int repeated = 0; repeated < 2; repeated++)
        assert_int_equal(pass_tcp(FRAMED(GOOD), .sequence = 0), GATE_TO_RESOLVER);
    assert_int_equal(pass_tcp(FRAMED(EVIL), .sequence = 0), GATE_TO_ZONE);
    assert_int_equal(pass_tcp(FRAMED(EVIL), .sequence = 28), GATE_TO_ZONE);
    shake_hands();
    assert_int_equal(pass_tcp(FRAMED(GOOD), .sequence = 5), GATE_TO_ZONE);
    shake_hands();
    assert_int_equal(pass_tcp(FRAMED(GOOD) FRAMED(EVIL), .sequence = 0), GATE_TO_ZONE);
    shake_hands();
    assert_int_equal(pass_tcp(FRAMED(GOOD), .flags = TH_URG), GATE_DROP);
    assert_int_equal(pass_tcp(FRAMED(EVIL), .flags = TH_SYN), GATE_DROP);
    /* A second opening, which the server has not taken up. */
    assert_int_equal(pass_tcp("", .flags = TH_SYN, .sequence = 4), GATE_TO_RESOLVER);
    assert_int_equal(pass_tcp(FRAMED(GOOD), .sequence = 5), GATE_TO_ZONE);
}

static void damaged_messages_are_read_within_bounds(void **state)
{
    (void)state;
    static struct dns_answer answer;
    size_t with_addresses = 0;
    for (int round = 0; round < 100000; round++) {
        size_t size = sizeof ANSWER - 1 - (seeded_below(4) ? 0 : seeded_below(sizeof ANSWER - 1));
        scoped_free uint8_t *message = xmemdup(ANSWER, size);
        for (uint32_t changes = seeded_below(4); changes > 0; changes--)
            message[seeded_below((uint32_t)size)] = (uint8_t)(seeded_below(2) ? 0xc0 : seeded_below(256));
        struct dns_question question;
        if (dns_read_question(message, size, &question)) {
            dns_read_answer(message, size, &question, &answer);
            with_addresses += answer.address_count;
        }
        pass_udp(GOOD, .flags = 0);
        struct segment segment = {seeded_below(2), (uint8_t)seeded_below(3), seeded_below(3),
                                  seeded_below(3)};
        pass(seeded_below(2) ? IPPROTO_TCP : IPPROTO_UDP, segment, message, size);
    }
    assert_true(with_addresses > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(an_alias_gives_its_ttl_to_the_address, set_up),
        cmocka_unit_test_setup(only_a_plain_query_for_the_name_passes, set_up),
        cmocka_unit_test_setup(no_order_of_segments_hides_a_query, set_up),
        cmocka_unit_test_setup(damaged_messages_are_read_within_bounds, set_up),
    };
    return cmocka_run_group_tests_name("net-names", tests, NULL, NULL);
}
