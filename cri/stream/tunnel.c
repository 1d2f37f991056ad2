/* kubectl's port-forward over WebSocket, for an API server that does not unwrap it. */
#include "cri/stream/mux.h"

struct tunnel {
    struct mux mux;
    struct mux *websocket, *spdy;
    struct err failure;
};

static struct mux *inside(struct mux *mux)
{
    return ((struct tunnel *)mux)->spdy;
}

static void unwrap(void *owner, uint32_t stream, const uint8_t *data, size_t size)
{
    (void)stream;
    struct tunnel *tunnel = owner;
    if (!tunnel->failure.code)
        tunnel->spdy->feed(tunnel->spdy, data, size, &tunnel->failure);
}

static void wrap(void *sink, const void *data, size_t size)
{
    struct mux *websocket = sink;
    websocket->send(websocket, 0, data, size);
}

static int tunnel_feed(struct mux *mux, const uint8_t *data, size_t size, struct err *e)
{
    struct tunnel *tunnel = (struct tunnel *)mux;
    int result = tunnel->websocket->feed(tunnel->websocket, data, size, e);
    return tunnel->failure.code ? err_set(e, tunnel->failure.code, "%s", tunnel->failure.text) : result;
}

static void tunnel_send(struct mux *mux, uint32_t stream, const void *data, size_t size)
{
    inside(mux)->send(inside(mux), stream, data, size);
}

static void tunnel_ping(struct mux *mux)
{
    inside(mux)->ping(inside(mux));
}

static void tunnel_accept(struct mux *mux, uint32_t stream)
{
    inside(mux)->accept(inside(mux), stream);
}

static void tunnel_refuse(struct mux *mux, uint32_t stream)
{
    inside(mux)->refuse(inside(mux), stream);
}

static void tunnel_end(struct mux *mux, uint32_t stream)
{
    inside(mux)->end(inside(mux), stream);
}

static void tunnel_free(struct mux *mux)
{
    struct tunnel *tunnel = (struct tunnel *)mux;
    tunnel->spdy->free(tunnel->spdy);
    tunnel->websocket->free(tunnel->websocket);
    free(tunnel);
}

struct mux *tunnel_new(struct mux_ends ends)
{
    static const struct mux_reader reader = {.received = unwrap};
    struct tunnel *tunnel = xcalloc(1, sizeof *tunnel);
    tunnel->mux = (struct mux){tunnel_feed,   tunnel_send,   tunnel_ping, tunnel_free,
                               tunnel_accept, tunnel_refuse, tunnel_end,  NULL};
    tunnel->websocket =
        websocket_new(WEBSOCKET_PLAIN, (struct mux_ends){&reader, tunnel, ends.write, ends.sink});
    tunnel->spdy = spdy_new((struct mux_ends){ends.reader, ends.owner, wrap, tunnel->websocket});
    return &tunnel->mux;
}
