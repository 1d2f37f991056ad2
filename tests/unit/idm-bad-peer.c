/* The warden's end against a zone that writes what it likes into the shared pages. */
#include "idm/ring.h"
#include "tests/unit/idm-testing.h"

static struct shared_pages pages;
static struct ring ring;
static struct idm *warden;
static enum idm_verdict verdict;
static size_t offered;
static struct err e;

static int received(void *owner, const struct idm_message *message, struct err *error)
{
    (void)owner, (void)error;
    assert_in_range(message->size, 0, IDM_FROM_ZONE_MAX);
    offered++;
    return (int)verdict;
}

static int pump(void)
{
    int more;
    while ((more = idm_pump(warden, &e)) > 0)
        continue;
    return more;
}

static int feed(struct idm_frame frame, const void *payload)
{
    assert_int_equal(ring_write(&ring, &frame, payload, &e), 1);
    return pump();
}

static void grant_epoch(void)
{
    static const struct idm_handlers handlers = {
        .opened = accept_any_stream, .received = received, .closed = do_nothing};
    idm_free(warden);
    memset(&pages, 0, sizeof pages);
    ring = (struct ring){.shared = &pages.header.from_zone, .bytes = pages.rings + IDM_RING_SIZE};
    verdict = IDM_CONSUMED;
    warden = idm_new(IDM_WARDEN, 1, &handlers, NULL);
    idm_attach(warden, &(struct idm_memory){&pages.header, pages.rings, do_nothing, NULL});
    pages.header.epoch_granted = pages.header.epoch_asked;
}

static int say_hello(uint32_t oldest, uint32_t version)
{
    grant_epoch();
    struct idm_hello hello = {.version = version, .oldest_version = oldest, .instance = 1};
    return feed((struct idm_frame){.type = IDM_FRAME_HELLO, .size = sizeof hello}, &hello);
}

/* Leaves a call with one message in flight, and 74 bytes of offset received on stream 1. */
static void come_up(void)
{
    assert_int_equal(say_hello(IDM_VERSION, IDM_VERSION), 0);
    assert_int_equal(idm_send_bytes(idm_open_call(warden, NULL), "x", 1, &e), 0);
    assert_int_equal(feed((struct idm_frame){IDM_FRAME_DATA, 1, 10, 10, 0}, pattern(0)), 0);
}

static void assert_broken(int result, const char *reason)
{
    assert_int_equal(result, -1);
    assert_mentions(e.text, reason);
    assert_int_equal(idm_state(warden), IDM_BROKEN);
    assert_int_equal(idm_pump(warden, &e), 0);
}

static void versions_must_overlap(void **state)
{
    (void)state;
    assert_int_equal(say_hello(IDM_VERSION, IDM_VERSION + 5), 0);
    assert_int_equal(idm_state(warden), IDM_UP);
    assert_broken(say_hello(IDM_VERSION + 1, IDM_VERSION + 5), "versions");
    assert_broken(say_hello(0, 0), "versions");
    grant_epoch();
    assert_broken(feed((struct idm_frame){.type = IDM_FRAME_DATA}, NULL), "hello");
}

static void bad_frames_break_the_link(void **state)
{
    (void)state;
    static const struct {
        struct idm_frame frame;
        const char *reason;
    } cases[] = {
        {{99, 1, 0, 0, 0}, "type 99"},
        {{IDM_FRAME_HELLO, 0, 24, 0, 0}, "type 1"},
        {{IDM_FRAME_DATA, 1, IDM_PAYLOAD_MAX + 1, IDM_PAYLOAD_MAX + 1, 74}, "claims"},
        {{IDM_FRAME_DATA, 1, 10, UINT32_MAX, 74}, "too large or split"},
        {{IDM_FRAME_DATA, 1, 10, 5, 74}, "too large or split"},
        {{IDM_FRAME_DATA, 1, 10, 10, 0}, "out of order"},
        {{IDM_FRAME_DATA, 1, 10, 10, 75}, "out of order"},
        {{IDM_FRAME_DATA, 2, 10, 10, UINT64_MAX - 5}, "out of order"},
        {{IDM_FRAME_MORE, 1, 10, 10, 74}, "no message"},
        {{IDM_FRAME_ACK, IDM_FIRST_CALL, 0, 0, 64}, "acknowledged"},
        {{IDM_FRAME_ACK, IDM_FIRST_CALL, 0, 0, 66}, "acknowledged"},
        {{IDM_FRAME_ACK, 1, 0, 0, 74}, "acknowledged"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        come_up();
        assert_broken(feed(cases[i].frame, pattern(0)), cases[i].reason);
    }
}

static void bad_indices_break_the_link(void **state)
{
    (void)state;
    const uint32_t distances[] = {1, sizeof(struct idm_frame) - 1, IDM_RING_SIZE + 1, UINT32_MAX};
    for (size_t i = 0; i < COUNT_OF(distances); i++) {
        come_up();
        pages.header.from_zone.produced += distances[i];
        assert_broken(pump(), "in the ring");
    }
    come_up();
    pages.header.to_zone.consumed = pages.header.to_zone.produced + 1;
    assert_broken(feed((struct idm_frame){IDM_FRAME_DATA, 1, 0, 0, 74}, NULL), "unread");
}

static void memory_is_bounded(void **state)
{
    (void)state;
    come_up();
    verdict = IDM_LATER;
    uint32_t count = 0;
    while (feed((struct idm_frame){IDM_FRAME_DATA, 2, 0, 0, count * IDM_MESSAGE_COST}, NULL) == 0)
        count++;
    assert_mentions(e.text, "without credit");
    assert_int_equal(count, IDM_WINDOW / IDM_MESSAGE_COST);

    come_up();
    for (count = 2; feed((struct idm_frame){IDM_FRAME_DATA, count, 0, 0, 0}, NULL) == 0;)
        count++;
    assert_mentions(e.text, "too many streams");
    assert_int_equal(count - 1, 4 * IDM_CONTAINERS_MAX);
}

static void one_pump_does_bounded_work(void **state)
{
    (void)state;
    come_up();
    for (uint64_t i = 0; i < 1000; i++)
        assert_int_equal(ring_write(&ring, &(struct idm_frame){IDM_FRAME_DATA, 2, 0, 0, i * 64}, NULL, &e),
                         1);
    offered = 0;
    assert_int_equal(idm_pump(warden, &e), 1);
    assert_int_equal(offered, 128);
}

/* The sanitizers do most of the judging. */
static void scribbling_is_survived(void **state)
{
    (void)state;
    unsigned broken = 0;
    for (uint64_t seed = 0; seed < 1000; seed++) {
        uint64_t random = seed, offsets[3] = {0, 74, 0};
        come_up();
        verdict = draw(&random, 2) ? IDM_CONSUMED : IDM_LATER;
        for (int step = 0; step < 30 && idm_state(warden) != IDM_BROKEN; step++) {
            uint32_t id = draw(&random, 3), size = draw(&random, 9000), start = ring.index;
            struct idm_frame frame = {IDM_FRAME_DATA, id == 2 ? IDM_FIRST_CALL : id, size, size, offsets[id]};
            offsets[id] += size + IDM_MESSAGE_COST;
            if (ring_write(&ring, &frame, pattern(seed), &e) <= 0)
                break;
            uint8_t value = (uint8_t)draw(&random, draw(&random, 2) ? 8 : 256);
            if (draw(&random, 6) == 0)
                ring.bytes[(start + draw(&random, sizeof frame)) % IDM_RING_SIZE] = value;
            ((uint8_t *)&pages.header)[draw(&random, offsetof(struct idm_header, grants))] = value;
            broken += pump() < 0;
        }
    }
    assert_in_range(broken, 500, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(versions_must_overlap),      cmocka_unit_test(bad_frames_break_the_link),
        cmocka_unit_test(bad_indices_break_the_link), cmocka_unit_test(memory_is_bounded),
        cmocka_unit_test(one_pump_does_bounded_work), cmocka_unit_test(scribbling_is_survived),
    };
    return cmocka_run_group_tests_name("idm-bad-peer", tests, NULL, NULL);
}
