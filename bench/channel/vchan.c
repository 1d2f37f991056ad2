/* libxenvchan, blocking, with rings as large as IDM's. */
#include <libxenvchan.h>
#include <stdio.h>

#include "bench/channel/channel.h"
#include "idm/wire.h"

#define NODE "data/vchan"

static struct libxenvchan *link_to_peer;
static union {
    struct order order;
    uint8_t bytes[MESSAGE_MAX];
} sent, received;

static int put(size_t size, struct err *e)
{
    return libxenvchan_send(link_to_peer, &sent, size) == (int)size ? 0 : err_sys(e, "send on the vchan");
}

static int take(void *into, size_t size, struct err *e)
{
    return libxenvchan_recv(link_to_peer, into, size) == (int)size ? 0 : err_sys(e, "read the vchan");
}

static int serve(struct err *e)
{
    if (!(link_to_peer = libxenvchan_server_init(NULL, 0, NODE, IDM_RING_SIZE, IDM_RING_SIZE)))
        return err_sys(e, "offer a vchan");
    link_to_peer->blocking = true;
    for (const struct order *order = &received.order;;) {
        if (take(&received, sizeof *order, e) < 0 ||
            take(received.bytes + sizeof *order, order->size - sizeof *order, e) < 0)
            return -1;
        for (uint32_t i = 0; i < order->replies; i++)
            if (put(order->reply_size, e) < 0)
                return -1;
    }
}

static int connect_to(uint32_t domain, struct err *e)
{
    char path[64];
    snprintf(path, sizeof path, "/local/domain/%u/" NODE, domain);
    if (!(link_to_peer = libxenvchan_client_init(NULL, (int)domain, path)))
        return err_sys(e, "connect to the vchan");
    link_to_peer->blocking = true;
    return 0;
}

static int run(const struct trial *trial, struct err *e)
{
    sent.order = trial->order;
    for (uint32_t round = 0; round < trial->rounds; round++) {
        for (uint32_t left = trial->requests; left--;) {
            sent.order.replies = left ? 0 : trial->order.replies;
            if (put(trial->order.size, e) < 0)
                return -1;
        }
        for (uint32_t i = 0; i < trial->order.replies; i++)
            if (take(&received, trial->order.reply_size, e) < 0)
                return -1;
    }
    return 0;
}

const struct channel vchan_channel = {"vchan", serve, connect_to, run};
