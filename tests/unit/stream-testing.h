/* A client's side of SPDY and WebSocket, and a reader that writes down what a mux tells it. */
#pragma once

#include <endian.h>

#include "cri/stream/spdy-headers.h"
#include "tests/unit/lib-testing.h"

enum { SYN_STREAM = 1, SYN_REPLY, RST_STREAM, SETTINGS, PING = 6, GOAWAY, HEADERS, WINDOW_UPDATE, FIN = 1 };
enum { WS_MORE = 0x00, WS_TEXT = 0x01, WS_BINARY = 0x02, WS_CLOSE = 0x88, WS_PING = 0x89, WS_LAST = 0x80 };

/* A NUL follows the data. */
struct bytes {
    uint8_t *data;
    size_t size;
};

#define scoped_bytes scoped(bytes_clear) struct bytes
#define LITERAL(text) text, sizeof(text) - 1

static inline void bytes_clear(struct bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct bytes){0};
}

static inline void put(void *sink, const void *data, size_t size)
{
    struct bytes *bytes = sink;
    bytes->data = xreallocarray(bytes->data, bytes->size + size + 1, 1);
    if (size)
        memcpy(bytes->data + bytes->size, data, size);
    bytes->data[bytes->size += size] = '\0';
}

static inline void put_number(struct bytes *bytes, uint32_t number)
{
    put(bytes, &(uint32_t){htobe32(number)}, 4);
}

static inline void put_noise(struct bytes *bytes, size_t size)
{
    scoped_free uint8_t *noise = xcalloc(size, 1);
    for (size_t i = 0; i < size; i++)
        noise[i] = seeded_below(256);
    put(bytes, noise, size);
}

static inline void assert_bytes(const struct bytes *bytes, const void *data, size_t size)
{
    assert_int_equal(bytes->size, size);
    assert_memory_equal(bytes->data, data, size);
}

static inline void put_control(struct bytes *wire, uint32_t type, uint32_t flags, const void *data,
                               size_t size)
{
    put_number(wire, 0x80030000 | type);
    put_number(wire, flags << 24 | size);
    put(wire, data, size);
}

static inline void put_data(struct bytes *wire, uint32_t stream, uint32_t flags, const void *data,
                            size_t size)
{
    put_number(wire, stream);
    put_number(wire, flags << 24 | size);
    put(wire, data, size);
}

static inline void compressor_init(z_stream *compressor)
{
    *compressor = (z_stream){0};
    assert_int_equal(deflateInit(compressor, Z_BEST_COMPRESSION), Z_OK);
    assert_int_equal(deflateSetDictionary(compressor, spdy_dictionary(), SPDY_DICTIONARY_SIZE), Z_OK);
}

static inline void put_block(struct bytes *wire, z_stream *compressor, uint32_t type, uint32_t stream,
                             uint32_t flags, const void *plain, size_t size)
{
    uint8_t payload[4096] = {0};
    memcpy(payload, &(uint32_t){htobe32(stream)}, 4);
    size_t offset = type == SYN_STREAM ? 10 : 4;
    compressor->next_in = (uint8_t *)plain;
    compressor->avail_in = size;
    compressor->next_out = payload + offset;
    compressor->avail_out = sizeof payload - offset;
    assert_int_equal(deflate(compressor, Z_SYNC_FLUSH), Z_OK);
    put_control(wire, type, flags, payload, sizeof payload - compressor->avail_out);
}

/* `headers` is "NAME VALUE NAME VALUE". */
static inline void put_open(struct bytes *wire, z_stream *compressor, uint32_t stream, const char *headers)
{
    scoped_bytes words = {0}, plain = {0};
    uint32_t count = 0;
    for (size_t length = 0; *headers; headers += length + (headers[length] == ' '), count++) {
        put_number(&words, length = strcspn(headers, " "));
        put(&words, headers, length);
    }
    put_number(&plain, count / 2);
    put(&plain, words.data, words.size);
    put_block(wire, compressor, SYN_STREAM, stream, 0, plain.data, plain.size);
}

static inline void put_frame(struct bytes *wire, uint8_t opcode, const void *data, size_t size)
{
    static const uint8_t mask[] = {0x37, 0xfa, 0x21, 0x3d};
    put(wire, (uint8_t[]){opcode, 0x80 | (size < 126 ? size : size <= UINT16_MAX ? 126 : 127)}, 2);
    if (size > UINT16_MAX)
        put(wire, &(uint64_t){htobe64(size)}, 8);
    else if (size >= 126)
        put(wire, &(uint16_t){htobe16(size)}, 2);
    put(wire, mask, sizeof mask);
    put(wire, data, size);
    for (size_t i = 0; i < size; i++)
        wire->data[wire->size - size + i] ^= mask[i % sizeof mask];
}

/* It points into the bytes that it was read from. */
struct frame {
    uint32_t kind; /* WebSocket's first byte, or SPDY's first four */
    uint8_t flags;
    const uint8_t *data;
    size_t size;
};

/* Each reads a server's frame at *offset and moves past it, if it is whole. */
static inline bool next_spdy_frame(const struct bytes *wire, size_t *offset, struct frame *frame)
{
    if (wire->size - *offset < 8)
        return false;
    const uint8_t *head = wire->data + *offset;
    *frame = (struct frame){spdy_number(head), head[4], head + 8, spdy_number(head + 4) & 0xffffff};
    bool whole = wire->size - *offset - 8 >= frame->size;
    *offset += whole ? 8 + frame->size : 0;
    return whole;
}

static inline bool next_websocket_frame(const struct bytes *wire, size_t *offset, struct frame *frame)
{
    size_t left = wire->size - *offset;
    if (left < 2)
        return false;
    const uint8_t *head = wire->data + *offset;
    assert_in_range(head[1], 0, 126);
    size_t head_size = head[1] == 126 ? 4 : 2;
    if (left < head_size)
        return false;
    *frame = (struct frame){head[0], 0, head + head_size, head[1] == 126 ? head[2] << 8 | head[3] : head[1]};
    bool whole = left - head_size >= frame->size;
    *offset += whole ? head_size + frame->size : 0;
    return whole;
}

/* `heard` is the same however the data was cut. */
struct witness {
    struct bytes heard, written;
    uint32_t speaking; /* the stream of the last data, plus one */
};

static inline void witness_note(struct witness *witness, char *text)
{
    put(&witness->heard, text, strlen(text));
    free(text);
    witness->speaking = 0;
}

static inline void witness_opened(void *owner, uint32_t stream, const struct stream_headers *headers)
{
    witness_note(owner,
                 xasprintf("<open %u %s,%s,%s>", stream, headers->type, headers->port, headers->request_id));
}

static inline void witness_received(void *owner, uint32_t stream, const uint8_t *data, size_t size)
{
    struct witness *witness = owner;
    if (witness->speaking != stream + 1)
        witness_note(witness, xasprintf("<%u>", stream));
    witness->speaking = stream + 1;
    put(&witness->heard, data, size);
}

static inline void witness_ended(void *owner, uint32_t stream, bool reset)
{
    witness_note(owner, xasprintf("<%s %u>", reset ? "reset" : "end", stream));
}

/* Starts the witness afresh. */
static inline struct mux_ends witness_ends(struct witness *witness)
{
    static const struct mux_reader reader = {witness_opened, witness_received, witness_ended};
    bytes_clear(&witness->heard);
    bytes_clear(&witness->written);
    witness->speaking = 0;
    return (struct mux_ends){&reader, witness, put, &witness->written};
}

static inline int feed_in_pieces(struct mux *mux, const struct bytes *wire, uint32_t longest, struct err *e)
{
    for (size_t done = 0, part = 0; done < wire->size; done += part) {
        part = 1 + seeded_below(longest);
        part = MIN(part, wire->size - done);
        scoped_free uint8_t *piece = xmemdup(wire->data + done, part);
        if (mux->feed(mux, piece, part, e) < 0)
            return -1;
    }
    return 0;
}

/* Frees the mux and clears the wire. */
static inline void assert_breaks(struct mux *mux, struct bytes *wire, int code, const char *complaint)
{
    struct err e = {0};
    assert_int_equal(feed_in_pieces(mux, wire, 9, &e), -1);
    assert_contains(e.text, complaint);
    assert_int_equal(e.code, code);
    mux->free(mux);
    bytes_clear(wire);
}

/* Frees the mux. The sanitizers are the judge of most of it. */
static inline void survive_damage(struct mux *mux, const struct bytes *wire)
{
    scoped_bytes damaged = {0};
    put(&damaged, wire->data, wire->size);
    for (size_t i = 0; i < damaged.size; i++)
        if (seeded_below(100) == 0)
            damaged.data[i] = seeded_below(256);
    struct err e = {0};
    if (feed_in_pieces(mux, &damaged, 40, &e) < 0)
        assert_true(e.code == EPROTO || e.code == EMSGSIZE || e.code == ECONNRESET);
    mux->free(mux);
}
