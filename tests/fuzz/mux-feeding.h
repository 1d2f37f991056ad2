/* What the targets for SPDY and WebSocket share. */
#pragma once

#include "cri/stream/mux.h"
#include "tests/fuzz/fuzz.h"

static struct mux *mux;
static bool has_received;

static void opened(void *owner, uint32_t stream, const struct stream_headers *headers)
{
    (void)owner;
    require(strlen(headers->type) < sizeof headers->type && strlen(headers->port) < sizeof headers->port);
    (*headers->type ? mux->accept : mux->refuse)(mux, stream);
}

static void received(void *owner, uint32_t stream, const uint8_t *data, size_t size)
{
    (void)owner, (void)stream;
    touch(data, size);
    has_received = true;
}

static void ended(void *owner, uint32_t stream, bool reset)
{
    (void)owner, (void)stream, (void)reset;
}

static void written(void *sink, const void *data, size_t size)
{
    (void)sink;
    touch(data, size);
}

static const struct mux_reader reader = {opened, received, ended};
static const struct mux_ends ends = {.reader = &reader, .write = written};

/* The first byte says into what pieces the rest is cut. Frees the mux. */
static bool feed(struct mux *fresh, struct input input)
{
    mux = fresh, has_received = false;
    struct err e;
    int result = 0;
    for (size_t size = 1 + take_byte(&input); input.size && result == 0;) {
        struct input piece = take_bytes(&input, size);
        scoped_free uint8_t *exact = xmemdup(piece.data, piece.size);
        result = mux->feed(mux, exact, piece.size, &e);
    }
    mux->free(mux);
    return result == 0 && has_received;
}
