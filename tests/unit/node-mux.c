/* The multiplexer, with both of its ends in this process. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

#include <cmocka.h>

#include "tools/node/link/mux.h"

enum { OFFERED = 7, REFUSED = 8, ROUNDS = 40 };

static struct mux *outside, *inside;
static int served; /* the far end of the connection that was opened last */
static char last_note[16];
static struct err e;

static int make_pair(int *other)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    *other = ends[1];
    return ends[0];
}

static int connect_service(void *context, uint32_t service)
{
    (void)context;
    return service == OFFERED ? make_pair(&served) : -1;
}

static void take_note(void *context, const struct wire_frame *frame)
{
    (void)context;
    memcpy(last_note, frame->body, MIN(frame->size, sizeof last_note));
}

static struct mux *make_mux(int link, enum mux_side side)
{
    return mux_new(link, side, (struct mux_handlers){connect_service, take_note, NULL});
}

static int link_up(void **state)
{
    (void)state;
    int other;
    outside = make_mux(make_pair(&other), MUX_OUTSIDE);
    inside = make_mux(other, MUX_INSIDE);
    return 0;
}

static int link_down(void **state)
{
    (void)state;
    mux_free(outside);
    mux_free(inside);
    return 0;
}

static void settle(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        assert_int_equal(mux_step(outside, NULL, 0, 0, &e), 0);
        assert_int_equal(mux_step(inside, NULL, 0, 0, &e), 0);
    }
}

static int dial(struct mux *from, uint32_t service)
{
    int client;
    mux_open(from, make_pair(&client), service);
    settle();
    return client;
}

static void assert_carries(int from, int to)
{
    char got[8];
    assert_int_equal(write(from, "a\0b", 3), 3);
    settle();
    assert_int_equal(read(to, got, sizeof got), 3);
    assert_memory_equal(got, "a\0b", 3);
}

static void assert_ended(int fd)
{
    settle();
    assert_int_equal(read(fd, &(char){0}, 1), 0);
}

static void assert_no_channels(void)
{
    settle();
    assert_int_equal(mux_channel_count(outside) + mux_channel_count(inside), 0);
}

/* Writes a pattern until nothing more is taken, and returns how much that was. */
static size_t write_until_stalled(int fd)
{
    static uint8_t chunk[251 * 257];
    for (size_t i = 0; i < sizeof chunk; i++)
        chunk[i] = i % 251;
    size_t total = 0;
    for (ssize_t count; (count = write(fd, chunk + total % 251, sizeof chunk - 251)) > 0; settle()) {
        total += (size_t)count;
        assert_true(total < 3 * MUX_WINDOW);
    }
    return total;
}

static void assert_pattern_arrives(int fd, size_t size)
{
    static uint8_t chunk[256 * 1024];
    for (size_t total = 0; total < size; settle()) {
        ssize_t count = read(fd, chunk, sizeof chunk);
        assert_true(count > 0);
        for (ssize_t i = 0; i < count; i++, total++)
            if (chunk[i] != total % 251)
                fail_msg("wrong byte at %zu", total);
    }
}

static void either_end_can_open_a_connection(void **state)
{
    (void)state;
    scoped_fd int inward = dial(outside, OFFERED), inward_server = served;
    scoped_fd int outward = dial(inside, OFFERED), outward_server = served;
    assert_carries(inward, inward_server);
    assert_carries(inward_server, inward);
    assert_carries(outward, outward_server);
    assert_carries(outward_server, outward);
}

static void each_direction_ends_by_itself(void **state)
{
    (void)state;
    scoped_fd int client = dial(outside, OFFERED), server = served;
    shutdown(client, SHUT_WR);
    assert_ended(server);
    assert_carries(server, client);
    shutdown(server, SHUT_WR);
    assert_ended(client);
    assert_no_channels();
}

static void a_refused_connection_just_ends(void **state)
{
    (void)state;
    scoped_fd int client = dial(outside, REFUSED);
    assert_ended(client);
    assert_no_channels();
}

static void a_stalled_reader_stalls_nobody_else(void **state)
{
    (void)state;
    scoped_fd int stalled = dial(outside, OFFERED), stalled_server = served;
    scoped_fd int other = dial(outside, OFFERED), other_server = served;
    for (int turn = 0; turn < 3; turn++) {
        size_t written = write_until_stalled(stalled);
        assert_true(written >= MUX_WINDOW / 2);
        assert_carries(other, other_server);
        assert_carries(stalled_server, stalled);
        assert_pattern_arrives(stalled_server, written);
    }
}

static void what_was_written_before_a_close_arrives(void **state)
{
    (void)state;
    scoped_fd int client = dial(outside, OFFERED), server = served;
    size_t written = write_until_stalled(client);
    fd_close(&client);
    settle();
    assert_pattern_arrives(server, written);
    assert_ended(server);
    assert_no_channels();
}

static void a_reader_that_leaves_releases_its_writer(void **state)
{
    (void)state;
    scoped_fd int client = dial(outside, OFFERED), server = served;
    write_until_stalled(server);
    fd_close(&client);
    assert_no_channels();
    assert_int_equal(write(server, "x", 1), -1);
    assert_int_equal(errno, EPIPE);
}

static void notes_cross_outside_any_channel(void **state)
{
    (void)state;
    mux_send_note(inside, "noon", sizeof "noon");
    assert_no_channels();
    assert_string_equal(last_note, "noon");
}

/* Feeds `peer`'s queued bytes to a new multiplexer, which must give up. */
static void assert_rejected(struct wire *peer, const char *reason)
{
    struct mux *mux = make_mux(make_pair(&peer->fd), MUX_OUTSIDE);
    served = -1;
    int result = 0;
    for (int round = 0; round < 1000 && result == 0; round++) {
        assert_int_equal(wire_flush(peer, &e), 0);
        result = mux_step(mux, NULL, 0, 0, &e);
    }
    fd_close(&served);
    mux_free(mux);
    wire_close(peer);
    assert_int_equal(result, -1);
    assert_non_null(strstr(e.text, reason));
}

static void a_peer_that_breaks_the_protocol_is_rejected(void **state)
{
    (void)state;
    static const char zeros[WIRE_BODY_MAX + 1];
    struct wire peer = {0};
    wire_put(&peer, 99, 0, NULL, 0);
    assert_rejected(&peer, "unknown frame type 99");

    wire_put(&peer, MUX_NOTE, 0, zeros, sizeof zeros);
    assert_rejected(&peer, "over the limit");

    wire_put(&peer, MUX_OPEN, 1, zeros, 1);
    assert_rejected(&peer, "has 1 bytes, not 4");

    wire_put_number(&peer, MUX_OPEN, 2, OFFERED);
    assert_rejected(&peer, "may not open channel 2");

    wire_put_number(&peer, MUX_OPEN, 1, OFFERED);
    wire_put_number(&peer, MUX_OPEN, 1, OFFERED);
    assert_rejected(&peer, "may not open channel 1");

    wire_put_number(&peer, MUX_OPEN, 1, OFFERED);
    wire_put_number(&peer, MUX_CREDIT, 1, 1);
    assert_rejected(&peer, "credit for more than it sent");

    wire_put_number(&peer, MUX_OPEN, 1, OFFERED);
    for (int sent = 0; sent < 2 * MUX_WINDOW; sent += WIRE_BODY_MAX)
        wire_put(&peer, MUX_DATA, 1, zeros, WIRE_BODY_MAX);
    assert_rejected(&peer, "more than its credit");
}

static void a_frame_may_arrive_a_byte_at_a_time(void **state)
{
    (void)state;
    scoped(wire_close) struct wire sender = {0};
    scoped(wire_close) struct wire receiver = {.fd = make_pair(&sender.fd)};
    struct wire_frame frame;
    wire_put(&sender, MUX_DATA, 5, "abc", 3);
    for (size_t i = 0; i < sender.out.size; i++) {
        assert_int_equal(wire_next(&receiver, &frame, &e), 0);
        assert_int_equal(write(sender.fd, sender.out.data + i, 1), 1);
        assert_int_equal(wire_fill(&receiver, &e), 0);
    }
    assert_int_equal(wire_next(&receiver, &frame, &e), 1);
    assert_int_equal(frame.channel, 5);
    assert_memory_equal(frame.body, "abc", frame.size);

    fd_close(&sender.fd);
    assert_int_equal(wire_fill(&receiver, &e), -1);
    assert_int_equal(e.code, ECONNRESET);
}

#define linked_test(function) cmocka_unit_test_setup_teardown(function, link_up, link_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        linked_test(either_end_can_open_a_connection),
        linked_test(each_direction_ends_by_itself),
        linked_test(a_refused_connection_just_ends),
        linked_test(a_stalled_reader_stalls_nobody_else),
        linked_test(what_was_written_before_a_close_arrives),
        linked_test(a_reader_that_leaves_releases_its_writer),
        linked_test(notes_cross_outside_any_channel),
        cmocka_unit_test(a_peer_that_breaks_the_protocol_is_rejected),
        cmocka_unit_test(a_frame_may_arrive_a_byte_at_a_time),
    };
    signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests_name("node-mux", tests, NULL, NULL);
}
