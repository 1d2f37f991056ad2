/* Numbered streams on one connection, as SPDY or WebSocket frames them. A mux makes no system call. */
#pragma once

#include "lib/base.h"

/* The headers of a new SPDY stream that Kubernetes gives a meaning. Empty if absent. */
struct stream_headers {
    char type[32], port[32], request_id[32];
};

/* Each may use the mux, but not free it. */
struct mux_reader {
    /* To be answered with `accept` or `refuse`. WebSocket's streams are open from the start. */
    void (*opened)(void *owner, uint32_t stream, const struct stream_headers *headers);
    /* Also for streams that were never opened. */
    void (*received)(void *owner, uint32_t stream, const uint8_t *data, size_t size);
    /* After a reset, the client does not read the stream either. */
    void (*ended)(void *owner, uint32_t stream, bool reset);
};

struct mux_ends {
    const struct mux_reader *reader;
    void *owner;
    void (*write)(void *sink, const void *data, size_t size);
    void *sink;
};

struct mux {
    /* Takes the client's bytes, cut anywhere. Fails with ECONNRESET at its goodbye. Not for use after a
     * failure. */
    int (*feed)(struct mux *mux, const uint8_t *data, size_t size, struct err *e);
    void (*send)(struct mux *mux, uint32_t stream, const void *data, size_t size);
    void (*ping)(struct mux *mux);
    void (*free)(struct mux *mux);

    /* Only SPDY has these. */
    void (*accept)(struct mux *mux, uint32_t stream);
    void (*refuse)(struct mux *mux, uint32_t stream);
    void (*end)(struct mux *mux, uint32_t stream);

    /* Only WebSocket has this: all streams end at once. */
    void (*end_all)(struct mux *mux);
};

struct mux *spdy_new(struct mux_ends ends);

enum websocket_form {
    WEBSOCKET_BINARY,   /* a message's first byte is its stream */
    WEBSOCKET_CLOSABLE, /* likewise, and stream 255 names a stream that has ended */
    WEBSOCKET_BASE64,   /* the stream as a digit, then base64 */
    WEBSOCKET_PLAIN,    /* no number: all is stream 0 */
};

struct mux *websocket_new(enum websocket_form form, struct mux_ends ends);

/* SPDY inside a WebSocket's messages. */
struct mux *tunnel_new(struct mux_ends ends);
