/* Kubernetes' channels in WebSocket's frames. */
#include <nettle/base64.h>

#include "tests/unit/stream-testing.h"

static struct witness witness;
static struct err e;

static struct mux *fresh(enum websocket_form form)
{
    return websocket_new(form, witness_ends(&witness));
}

static void put_conversation(struct bytes *wire)
{
    put_frame(wire, WS_LAST | WS_BINARY, LITERAL("\0one "));
    put_frame(wire, WS_LAST | WS_BINARY, "", 0);
    put_frame(wire, WS_LAST | WS_BINARY, LITERAL("\3"));
    put_frame(wire, WS_BINARY, "", 0);
    put_frame(wire, WS_MORE, LITERAL("\0tw"));
    put_frame(wire, WS_PING, LITERAL("\4there?"));
    put_frame(wire, WS_LAST | WS_MORE, LITERAL("o"));
    put_frame(wire, WS_LAST | WS_TEXT, LITERAL("\4{}"));
    put_frame(wire, WS_LAST | WS_BINARY, LITERAL("\xff\0"));
}

static void frames_may_be_cut_anywhere(void **state)
{
    (void)state;
    scoped_bytes wire = {0};
    put_conversation(&wire);
    for (uint32_t longest = 1; longest < 100; longest++) {
        struct mux *mux = fresh(WEBSOCKET_CLOSABLE);
        assert_int_equal(feed_in_pieces(mux, &wire, longest, &e), 0);
        assert_string_equal(witness.heard.data, "<0>one two<4>{}<end 0>");
        assert_bytes(&witness.written, LITERAL("\x8a\7\4there?"));
        mux->free(mux);
    }
}

static void before_v5_no_channel_ends_another(void **state)
{
    (void)state;
    scoped_bytes wire = {0};
    put_frame(&wire, WS_LAST | WS_BINARY, LITERAL("\xff\0"));
    struct mux *mux = fresh(WEBSOCKET_BINARY);
    assert_int_equal(feed_in_pieces(mux, &wire, 3, &e), 0);
    assert_bytes(&witness.heard, LITERAL("<255>\0"));
    mux->free(mux);
}

static void put_base64(struct bytes *bytes, const struct bytes *plain)
{
    scoped_free char *text = xcalloc(BASE64_ENCODE_RAW_LENGTH(plain->size) + 1, 1);
    base64_encode_raw(text, plain->size, plain->data);
    put(bytes, text, strlen(text));
}

static void a_message_of_any_length_arrives(void **state)
{
    (void)state;
    static const size_t sizes[] = {1, 2, 124, 125, 24576, 24577, 32767, 32768, 32769, 65535, 300001};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        bool base64 = i % 2;
        scoped_bytes noise = {0}, message = {0}, wire = {0};
        put_noise(&noise, sizes[i / 2]);
        put(&message, base64 ? "2" : "\2", 1);
        if (base64)
            put_base64(&message, &noise);
        else
            put(&message, noise.data, noise.size);
        put_frame(&wire, WS_LAST | (base64 ? WS_TEXT : WS_BINARY), message.data, message.size);
        struct mux *mux = fresh(base64 ? WEBSOCKET_BASE64 : WEBSOCKET_BINARY);
        assert_int_equal(feed_in_pieces(mux, &wire, 70000, &e), 0);
        assert_int_equal(witness.heard.size, strlen("<2>") + noise.size);
        assert_memory_equal(witness.heard.data + strlen("<2>"), noise.data, noise.size);
        mux->free(mux);
    }
}

static void what_a_server_sends(void **state)
{
    (void)state;
    struct mux *mux = fresh(WEBSOCKET_BASE64);
    mux->send(mux, 1, "", 0);
    mux->send(mux, 2, LITERAL("hi"));
    mux->ping(mux);
    mux->end_all(mux);
    mux->send(mux, 2, LITERAL("too late"));
    assert_bytes(&witness.written, LITERAL("\x81\0011\x81\0052aGk=\x89\0\x88\2\3\xe8"));
    mux->free(mux);

    mux = fresh(WEBSOCKET_BINARY);
    scoped_bytes noise = {0}, joined = {0};
    put_noise(&noise, 200000);
    mux->send(mux, 1, noise.data, noise.size);
    size_t offset = 0;
    for (struct frame frame; next_websocket_frame(&witness.written, &offset, &frame);) {
        assert_true(frame.kind == (WS_LAST | WS_BINARY) && frame.data[0] == 1);
        put(&joined, frame.data + 1, frame.size - 1);
    }
    assert_bytes(&joined, noise.data, noise.size);
    mux->free(mux);
}

static void a_goodbye_follows_the_data_and_is_answered(void **state)
{
    (void)state;
    struct bytes wire = {0};
    put_frame(&wire, WS_LAST | WS_BINARY, LITERAL("\0last"));
    put_frame(&wire, WS_CLOSE, LITERAL("\3\xe8"));
    assert_breaks(fresh(WEBSOCKET_BINARY), &wire, ECONNRESET, "has left");
    assert_string_equal(witness.heard.data, "<0>last");
    assert_bytes(&witness.written, LITERAL("\x88\2\3\xe8"));
}

static void bad_frames_are_named(void **state)
{
    (void)state;
    static const struct {
        enum websocket_form form;
        uint8_t opcode;
        const char *message, *complaint;
    } cases[] = {
        {WEBSOCKET_BASE64, WS_LAST | WS_TEXT, "0a*b=", "not base64"},
        {WEBSOCKET_BASE64, WS_LAST | WS_TEXT, "0aGk", "not base64"},
        {WEBSOCKET_CLOSABLE, WS_LAST | WS_BINARY, "\xff\1\2", "must name one channel"},
        {WEBSOCKET_BINARY, WS_LAST | WS_MORE, "\1x", "WebSocket's rules"},
        {WEBSOCKET_BINARY, WS_LAST | 0x40 | WS_BINARY, "\1x", "WebSocket's rules"},
        {WEBSOCKET_BINARY, WS_LAST | WS_TEXT, "\1\xff", "WebSocket's rules"},
    };
    struct bytes wire = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put_frame(&wire, cases[i].opcode, cases[i].message, strlen(cases[i].message));
        assert_breaks(fresh(cases[i].form), &wire, EPROTO, cases[i].complaint);
        assert_true(witness.written.size && witness.written.data[0] == WS_CLOSE);
    }
    put(&wire, LITERAL("\x82\x09\0unmasked"));
    assert_breaks(fresh(WEBSOCKET_BINARY), &wire, EPROTO, "WebSocket's rules");
}

static void damage_is_survived(void **state)
{
    (void)state;
    scoped_bytes wire = {0};
    put_conversation(&wire);
    for (int round = 0; round < 3000; round++)
        survive_damage(fresh(seeded_below(WEBSOCKET_PLAIN + 1)), &wire);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_may_be_cut_anywhere),
        cmocka_unit_test(before_v5_no_channel_ends_another),
        cmocka_unit_test(a_message_of_any_length_arrives),
        cmocka_unit_test(what_a_server_sends),
        cmocka_unit_test(a_goodbye_follows_the_data_and_is_answered),
        cmocka_unit_test(bad_frames_are_named),
        cmocka_unit_test(damage_is_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
