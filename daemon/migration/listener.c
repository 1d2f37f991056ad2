/* The port on which peers reach zoned. */
#include <netdb.h>

#include "daemon/lookup.h"
#include "daemon/migration/internal.h"
#include "daemon/network/network.h"
#include "lib/listen-address.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/text.h"

enum { CONNECTIONS_MAX = 64 };

struct caller {
    struct zoned *zoned;
    int connection;
    char host[INET6_ADDRSTRLEN];
};

struct release {
    struct zoned *zoned;
    const char *zone;
};

/* Its copy here may not have lent the address yet. */
static int loop_await_loan(void *context, struct err *e)
{
    (void)e;
    const struct release *release = context;
    const struct zone *zone = lookup_by_id(release->zoned, release->zone);
    return !zone || !zone->info->address_is_elsewhere || !zone_holds_network(zone);
}

static int release_address(struct zoned *zoned, struct peer *peer, char *zone, struct err *e)
{
    if (!uuid_read(zone, &(struct uuid){0}))
        return err_set(e, EINVAL, "\"%.60s\" is not a zone's id", zone);
    if (on_loop_until(zoned, loop_await_loan, &(struct release){zoned, zone}, "the zone's copy here to go",
                      zoned->settings->network.cni_timeout / 2, e) < 0)
        return -1;
    return network_release_loan(zoned, zone, e) < 0 ? -1
                                                    : peer_send(peer, to_peer(DONE, .done = NO_CONTENT), e);
}

static int dispatch(struct zoned *zoned, struct peer *peer, struct err *e)
{
    scoped_message Hedge__Migration__Message *first = peer_receive(peer, e);
    if (!first)
        return -1;
    switch (first->kind_case) {
    case SAID(OFFER):
        return arrival_serve(zoned, peer, first->offer, e);
    case SAID(MEMORY):
        return arrival_take_memory(zoned, peer, first->memory, e);
    case SAID(INQUIRY):
        return arrival_answer_inquiry(zoned, peer, first->inquiry, e);
    case SAID(CLAIM):
        return takeover_serve_claim(zoned, peer, first->claim, e);
    case SAID(RELEASE):
        return release_address(zoned, peer, first->release, e);
    default:
        return err_set(e, EPROTO, "the first message makes no sense");
    }
}

static int serve(void *context, struct err *e)
{
    struct caller *caller = context;
    scoped(peer_close) struct peer peer = PEER_INIT;
    int result = peer_accept(&peer, caller->zoned, caller->connection, e);
    fd_close(&caller->connection);
    if (result == 0 && (result = dispatch(caller->zoned, &peer, e)) < 0)
        peer_refuse(&peer, e);
    return result;
}

static void on_served(void *context, const struct err *failure)
{
    scoped_free struct caller *caller = context;
    caller->zoned->migration.connections--;
    if (failure)
        log_warning("migration from %s: %s", caller->host, failure->text);
}

static int on_caller(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    (void)source, (void)events;
    struct zoned *zoned = userdata;
    union listen_address from;
    socklen_t size = sizeof from;
    scoped_fd int connection = accept4(fd, &from.any, &size, SOCK_CLOEXEC);
    if (connection < 0 || zoned->migration.connections >= CONNECTIONS_MAX)
        return 0;
    struct caller *caller = xcalloc(1, sizeof *caller);
    *caller = (struct caller){zoned, .connection = fd_take(&connection)};
    getnameinfo(&from.any, size, caller->host, sizeof caller->host, NULL, 0, NI_NUMERICHOST);
    zoned->migration.connections++;
    mailbox_run(zoned->mailbox, serve, on_served, caller);
    return 0;
}

/* The address may come up later. A port is shared, so that a reload can take the new before it leaves the
 * old. */
static int open_port(const char *text, struct err *e)
{
    union listen_address address;
    if (listen_address_parse(text, &address, e) < 0)
        return -1;
    scoped_fd int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address.any, sizeof address) < 0 || listen(fd, CONNECTIONS_MAX) < 0)
        return err_sys(e, "migration.listen: listen on %s", text);
    return fd_take(&fd);
}

int migration_listen(struct zoned *zoned, const struct settings *settings, struct err *e)
{
    struct node_migration *node = &zoned->migration;
    sd_event_source *listener = NULL;
    if (node->address && text_equal(node->address, settings->migration.listen))
        return 0;
    if (!text_equal(settings->migration.listen, NO_LISTENING)) {
        scoped_fd int fd = open_port(settings->migration.listen, e);
        int result = fd < 0 ? 0 : sd_event_add_io(zoned->loop, &listener, fd, EPOLLIN, on_caller, zoned);
        if (fd < 0 || result < 0)
            return fd < 0 ? -1 : err_code(e, -result, "watch for peers");
        sd_event_source_set_io_fd_own(listener, fd_take(&fd) >= 0);
    }
    sd_event_source_disable_unref(node->listener);
    node->listener = listener;
    node->address = settings->migration.listen;
    return 0;
}

int migration_return_address(const struct zoned *zoned, const char *home, char *zone, struct err *e)
{
    scoped(peer_close) struct peer peer = PEER_INIT;
    if (peer_dial(&peer, zoned, home, e) < 0)
        return -1;
    peer.timeout_ms = (int)zoned->settings->network.cni_timeout;
    scoped_message Hedge__Migration__Message *answer =
        peer_ask(&peer, to_peer(RELEASE, .release = zone), SAID(DONE), e);
    return answer ? 0 : -1;
}
