/* SPDY's frames, bare and inside a WebSocket. */
#include "tests/unit/stream-testing.h"

static struct witness witness;
static z_stream compressor;
static struct err e;

static struct mux *fresh_spdy(void)
{
    deflateEnd(&compressor);
    compressor_init(&compressor);
    return spdy_new(witness_ends(&witness));
}

static const char conversation[] = "<open 1 error,80,7><open 3 data,80,7><end 1><3>hello world<open 9 ,,>"
                                   "<9>bye<end 9><end 3><reset 3>";

static void put_conversation(struct bytes *wire)
{
    z_stream own;
    compressor_init(&own);
    put_open(wire, &own, 1, "streamtype error port 80 requestid 7");
    put_open(wire, &own, 3, "other thing requestid 7 port 80 streamtype data");
    put_data(wire, 1, FIN, "", 0);
    put_data(wire, 3, 0, LITERAL("hello "));
    put_control(wire, PING, 0, LITERAL("\0\0\0\5"));
    put_control(wire, PING, 0, LITERAL("\0\0\0\2"));
    put_control(wire, SETTINGS, 0, LITERAL("\0\0\0\0"));
    put_control(wire, WINDOW_UPDATE, 0, LITERAL("\0\0\0\3\0\0\1\0"));
    put_control(wire, 0x7777, 0, "", 0);
    put_data(wire, 3, 0, "", 0);
    put_data(wire, 3, 0, LITERAL("world"));
    put_open(wire, &own, 9, "");
    put_data(wire, 9, FIN, LITERAL("bye"));
    put_block(wire, &own, HEADERS, 3, FIN, LITERAL("\0\0\0\0"));
    put_control(wire, RST_STREAM, 0, LITERAL("\0\0\0\3\0\0\0\5"));
    deflateEnd(&own);
}

#define PING_ECHO "\x80\3\0\6\0\0\0\4\0\0\0\5"

static void the_dictionary_is_the_protocols(void **state)
{
    (void)state;
    assert_int_equal(adler32(1, spdy_dictionary(), SPDY_DICTIONARY_SIZE), 0xe3c6a7c2);
}

static void frames_may_be_cut_anywhere(void **state)
{
    (void)state;
    scoped_bytes wire = {0};
    put_conversation(&wire);
    for (uint32_t longest = 1; longest < 300; longest++) {
        struct mux *mux = fresh_spdy();
        assert_int_equal(feed_in_pieces(mux, &wire, longest, &e), 0);
        assert_string_equal(witness.heard.data, conversation);
        assert_bytes(&witness.written, LITERAL(PING_ECHO));
        mux->free(mux);
    }
}

static void the_longest_data_frame_is_passed_on_as_it_comes(void **state)
{
    (void)state;
    struct mux *mux = fresh_spdy();
    assert_int_equal(mux->feed(mux, (const uint8_t *)LITERAL("\0\0\0\1\1\xff\xff\xffsome"), &e), 0);
    assert_string_equal(witness.heard.data, "<1>some");
    mux->free(mux);
}

static void replies_are_one_compressed_stream(void **state)
{
    (void)state;
    struct mux *mux = fresh_spdy();
    struct spdy_headers client;
    spdy_headers_init(&client);
    size_t offset = 0;
    for (uint32_t stream = 1; stream < 3000; stream += 2) {
        mux->accept(mux, stream);
        struct frame reply = {.data = witness.written.data};
        struct stream_headers headers;
        assert_true(next_spdy_frame(&witness.written, &offset, &reply));
        assert_int_equal(reply.kind, 0x80030002);
        assert_int_equal(spdy_number(reply.data), stream);
        assert_int_equal(spdy_headers_read(&client, reply.data + 4, reply.size - 4, &headers, &e), 0);
    }
    spdy_headers_free(&client);
    mux->free(mux);
}

static void what_a_server_sends(void **state)
{
    (void)state;
    struct mux *mux = fresh_spdy();
    mux->send(mux, 3, LITERAL("hi"));
    mux->end(mux, 3);
    mux->refuse(mux, 5);
    mux->ping(mux);
    assert_bytes(&witness.written, LITERAL("\0\0\0\3\0\0\0\2hi\0\0\0\3\1\0\0\0"
                                           "\x80\3\0\3\0\0\0\x08\0\0\0\5\0\0\0\3\x80\3\0\6\0\0\0\4\0\0\0\2"));
    size_t offset = witness.written.size;
    scoped_bytes noise = {0}, joined = {0};
    put_noise(&noise, 200000);
    mux->send(mux, 7, noise.data, noise.size);
    for (struct frame frame; next_spdy_frame(&witness.written, &offset, &frame);) {
        assert_true(frame.kind == 7 && !frame.flags);
        put(&joined, frame.data, frame.size);
    }
    assert_bytes(&joined, noise.data, noise.size);
    mux->free(mux);
}

static void bad_frames_are_named(void **state)
{
    (void)state;
    struct bytes wire = {0};
    put(&wire, LITERAL("\x80\2\0\6\0\0\0\4"));
    assert_breaks(fresh_spdy(), &wire, EPROTO, "not of SPDY/3");
    put(&wire, LITERAL("\x80\3\0\1\0\0\x40\1"));
    assert_breaks(fresh_spdy(), &wire, EMSGSIZE, "over the limit of 16384 bytes");
    put_control(&wire, RST_STREAM, 0, LITERAL("\0\0\0\1"));
    assert_breaks(fresh_spdy(), &wire, EPROTO, "type 3 is cut short");
    put_control(&wire, SYN_STREAM, 0, LITERAL("\0\0\0\1\0\0\0\0\0\0plain"));
    assert_breaks(fresh_spdy(), &wire, EPROTO, "not compressed");
    put_control(&wire, GOAWAY, 0, LITERAL("\0\0\0\0\0\0\0\0"));
    assert_breaks(fresh_spdy(), &wire, ECONNRESET, "has left");

    for (uint32_t second = 3; second <= 6; second++) {
        struct mux *mux = fresh_spdy();
        put_open(&wire, &compressor, 5, "");
        put_open(&wire, &compressor, second, "");
        assert_breaks(mux, &wire, EPROTO, "cannot have the number");
    }
}

static void bad_headers_are_named(void **state)
{
    (void)state;
    static const uint8_t zeros[SPDY_HEADERS_MAX + 1];
    static const struct {
        const void *plain;
        size_t size;
        int code;
        const char *complaint;
    } cases[] = {
        {LITERAL("\0\0"), EPROTO, "cut short"},
        {LITERAL("\xff\xff\xff\xff"), EPROTO, "cut short"},
        {LITERAL("\0\0\0\1\xff\xff\xff\xffx"), EPROTO, "cut short"},
        {LITERAL("\0\0\0\0x"), EPROTO, "goes on after"},
        {LITERAL("\0\0\0\1\0\0\0\4port\0\0\0 01234567890123456789012345678901"), EPROTO,
         "port is over the limit of 31 bytes"},
        {zeros, sizeof zeros, EMSGSIZE, "over the limit of 16384 bytes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bytes wire = {0};
        struct mux *mux = fresh_spdy();
        put_block(&wire, &compressor, SYN_STREAM, 1, 0, cases[i].plain, cases[i].size);
        assert_breaks(mux, &wire, cases[i].code, cases[i].complaint);
    }
}

static void put_tunnelled(struct bytes *wire, uint32_t longest)
{
    scoped_bytes inside = {0};
    put_conversation(&inside);
    for (size_t done = 0, part = 0; done < inside.size; done += part) {
        part = 1 + seeded_below(longest);
        part = MIN(part, inside.size - done);
        put_frame(wire, WS_LAST | WS_BINARY, inside.data + done, part);
    }
}

static void a_tunnels_messages_have_no_tie_to_frames(void **state)
{
    (void)state;
    for (uint32_t longest = 1; longest < 100; longest++) {
        scoped_bytes wire = {0};
        put_tunnelled(&wire, longest);
        struct mux *mux = tunnel_new(witness_ends(&witness));
        assert_int_equal(feed_in_pieces(mux, &wire, 50, &e), 0);
        assert_string_equal(witness.heard.data, conversation);
        assert_bytes(&witness.written, LITERAL("\x82\x0c" PING_ECHO));
        bytes_clear(&wire);
        put_frame(&wire, WS_LAST | WS_BINARY, LITERAL("\x80\2\0\6\0\0\0\4"));
        assert_breaks(mux, &wire, EPROTO, "not of SPDY/3");
    }
}

static void damage_is_survived(void **state)
{
    (void)state;
    scoped_bytes bare = {0}, tunnelled = {0};
    put_conversation(&bare);
    put_tunnelled(&tunnelled, 60);
    for (int round = 0; round < 1000; round++) {
        survive_damage(spdy_new(witness_ends(&witness)), &bare);
        survive_damage(tunnel_new(witness_ends(&witness)), &tunnelled);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_dictionary_is_the_protocols),
        cmocka_unit_test(frames_may_be_cut_anywhere),
        cmocka_unit_test(the_longest_data_frame_is_passed_on_as_it_comes),
        cmocka_unit_test(replies_are_one_compressed_stream),
        cmocka_unit_test(what_a_server_sends),
        cmocka_unit_test(bad_frames_are_named),
        cmocka_unit_test(bad_headers_are_named),
        cmocka_unit_test(a_tunnels_messages_have_no_tie_to_frames),
        cmocka_unit_test(damage_is_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
