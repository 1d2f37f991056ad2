#include "daemon/migration/peer.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>

#include "daemon/migration/tunnel/launch.h"
#include "lib/framed-wait.h"
#include "lib/message.h"
#include "lib/spawn.h"
#include "lib/text.h"

#define MESSAGE_MAX (65 * MIB)

enum { CONNECT_TIMEOUT_S = 10, SILENCE_MS = 30000, PROBE_AFTER_S = 5, EXPLANATION_WAIT_MS = 500 };

/* So that a descriptor is not cut while it is closed and used again. */
static pthread_mutex_t descriptors = PTHREAD_MUTEX_INITIALIZER;

const struct peer_settings *peer_find(const struct settings *settings, const char *name, struct err *e)
{
    for (size_t i = 0; i < settings->migration.peer_count; i++)
        if (strcasecmp(settings->migration.peers[i].name, name) == 0)
            return &settings->migration.peers[i];
    if (settings->migration.peer_count)
        err_record(e, EINVAL, "%.100s is not among migration.peers in hedge.yaml", name);
    else
        err_record(e, ENOTSUP, "migration is off, since hedge.yaml has no migration.peers");
    return NULL;
}

static int connect_to(const struct peer_settings *peer, struct err *e)
{
    scoped_free char *address =
        peer->address ? xstrdup(peer->address) : xasprintf("%s:" MIGRATION_PORT, peer->name);
    const char *colon = strrchr(address, ':');
    size_t brackets = address[0] == '[' && colon[-1] == ']';
    scoped_free char *host = xstrndup(address + brackets, (size_t)(colon - address) - 2 * brackets);
    struct addrinfo *found = NULL;
    int problem = getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (problem)
        return err_set(e, EHOSTUNREACH, "look up %s: %s", host, gai_strerror(problem));
    int fd = -1;
    for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next) {
        struct timeval limit = {.tv_sec = CONNECT_TIMEOUT_S};
        if ((fd = socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0)) >= 0 &&
            setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0 &&
            connect(fd, each->ai_addr, each->ai_addrlen) == 0)
            break;
        err_record(e, EHOSTUNREACH, "connect to %s at %s: %s", peer->name, address,
                   strerror(errno == EINPROGRESS ? ETIMEDOUT : errno));
        fd_close(&fd);
    }
    freeaddrinfo(found);
    return fd;
}

/* A zone may be standing still for it, so a broken link has to be noticed soon. */
static int tune(int connection, struct err *e)
{
    static const int options[][3] = {
        {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, PROBE_AFTER_S},
        {IPPROTO_TCP, TCP_KEEPINTVL, PROBE_AFTER_S},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, SILENCE_MS},
        {IPPROTO_TCP, TCP_NODELAY, 1},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (setsockopt(connection, options[i][0], options[i][1], &options[i][2], sizeof(int)) < 0)
            return err_sys(e, "set up a connection");
    return 0;
}

/* `only` is the peer that was dialled, or NULL for any. */
static int start_tunnel(struct peer *peer, const struct zoned *zoned, const struct peer_settings *only,
                        int wire, int plain, struct err *e)
{
    const struct settings *settings = zoned->settings;
    scoped_free char *uid = xasprintf("%ju", (uintmax_t)settings->zones.first_uid);
    scoped_free char **arguments =
        xcalloc(TUNNEL_FIRST_NAME + settings->migration.peer_count + 2, sizeof *arguments);
    arguments[0] = "zone-tunnel";
    arguments[TUNNEL_ROLE] = only ? TUNNEL_DIALS : TUNNEL_ACCEPTS;
    arguments[TUNNEL_UID] = uid;
    arguments[TUNNEL_CERTIFICATE] = settings->migration.certificate;
    arguments[TUNNEL_KEY] = settings->migration.key;
    arguments[TUNNEL_AUTHORITY] = settings->migration.ca_file;
    for (size_t i = 0; i < (only ? 1 : settings->migration.peer_count); i++)
        arguments[TUNNEL_FIRST_NAME + i] = (only ?: &settings->migration.peers[i])->name;
    int fds[] = {[TUNNEL_WIRE_FD] = wire, [TUNNEL_PLAIN_FD] = plain};
    struct helper_launch launch = {zoned->migration.tunnel_path, arguments, environ, fds,
                                   .fd_count = COUNT_OF(fds)};
    peer->tunnel = spawn_helper(&launch, e);
    return peer->tunnel < 0 ? -1 : 0;
}

static int open_tunnel(struct peer *peer, const struct zoned *zoned, const struct peer_settings *only,
                       int wire, struct err *e)
{
    int ends[2];
    if (tune(wire, e) < 0)
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return err_sys(e, "make a socket");
    pthread_mutex_lock(&descriptors);
    peer->framed = framed_make(ends[0], MESSAGE_MAX);
    bool is_cut = peer->is_cut;
    pthread_mutex_unlock(&descriptors);
    int result =
        is_cut ? err_set(e, ECANCELED, "cancelled") : start_tunnel(peer, zoned, only, wire, ends[1], e);
    close(ends[1]);
    peer->timeout_ms = (int)zoned->settings->migration.timeout;
    scoped_message Hedge__Migration__Greeting *greeting =
        result < 0 ? NULL
                   : framed_receive_wait(&peer->framed, &hedge__migration__greeting__descriptor,
                                         2 * TUNNEL_HANDSHAKE_S * 1000, e);
    if (!greeting)
        return result < 0 ? -1 : err_wrap(e, "TLS: zone-tunnel");
    if (*greeting->problem)
        return err_set(e, EACCES, "TLS: %s", text_make_printable(greeting->problem));
    const struct peer_settings *proved = peer_find(zoned->settings, greeting->peer, e);
    snprintf(peer->name, sizeof peer->name, "%s", proved ? proved->name : "");
    return proved ? 0 : -1;
}

int peer_dial(struct peer *peer, const struct zoned *zoned, const char *name, struct err *e)
{
    const struct peer_settings *settings = peer_find(zoned->settings, name, e);
    scoped_fd int connection = settings ? connect_to(settings, e) : -1;
    return connection < 0 ? -1 : open_tunnel(peer, zoned, settings, connection, e);
}

int peer_accept(struct peer *peer, const struct zoned *zoned, int connection, struct err *e)
{
    return open_tunnel(peer, zoned, NULL, connection, e);
}

void peer_close(struct peer *peer)
{
    pthread_mutex_lock(&descriptors);
    framed_close(&peer->framed);
    pthread_mutex_unlock(&descriptors);
    if (peer->tunnel > 0)
        TEMP_FAILURE_RETRY(waitpid(peer->tunnel, NULL, 0));
    peer->tunnel = 0;
}

void peer_cut(struct peer *peer)
{
    pthread_mutex_lock(&descriptors);
    peer->is_cut = true;
    if (peer->framed.fd >= 0)
        shutdown(peer->framed.fd, SHUT_RDWR);
    pthread_mutex_unlock(&descriptors);
}

static int lost(const struct peer *peer, struct err *e)
{
    if (e->code == ETIMEDOUT)
        return err_set(e, ETIMEDOUT, "%s has not answered for %d s", peer->name, peer->timeout_ms / 1000);
    return e->code == ECONNRESET || e->code == EPIPE
               ? err_set(e, ECONNRESET, "the connection to %s was lost", peer->name)
               : -1;
}

static int take_refusal(struct peer *peer, const Hedge__Migration__Failure *failure, struct err *e)
{
    peer->has_refused = true;
    return err_set(e, failure->code > 0 ? failure->code : EIO, "%s says: %.700s", peer->name,
                   text_make_printable(failure->text));
}

void peer_explain(struct peer *peer, struct err *e)
{
    if (peer->has_refused || peer->framed.fd < 0)
        return;
    scoped_message Hedge__Migration__Message *message = framed_receive_wait(
        &peer->framed, &hedge__migration__message__descriptor, EXPLANATION_WAIT_MS, &(struct err){0});
    if (message && message->kind_case == SAID(FAILURE))
        take_refusal(peer, message->failure, e);
}

int peer_send(struct peer *peer, const Hedge__Migration__Message *message, struct err *e)
{
    if (framed_send_wait(&peer->framed, message, peer->timeout_ms, e) == 0)
        return 0;
    lost(peer, e);
    peer_explain(peer, e);
    return -1;
}

void peer_refuse(struct peer *peer, const struct err *failure)
{
    Hedge__Migration__Failure refusal = HEDGE__MIGRATION__FAILURE__INIT;
    refusal.code = failure->code, refusal.text = (char *)failure->text;
    framed_send_wait(&peer->framed, to_peer(FAILURE, .failure = &refusal), SILENCE_MS, &(struct err){0});
}

Hedge__Migration__Message *peer_receive(struct peer *peer, struct err *e)
{
    scoped_message Hedge__Migration__Message *message =
        framed_receive_wait(&peer->framed, &hedge__migration__message__descriptor, peer->timeout_ms, e);
    if (!message)
        lost(peer, e);
    else if (message->kind_case == SAID(FAILURE))
        take_refusal(peer, message->failure, e);
    else if (message->version != MIGRATION_VERSION)
        err_record(e, EPROTO, "version %u of the migration protocol cannot go with version %d",
                   message->version, MIGRATION_VERSION);
    else
        return pointer_take(message);
    return NULL;
}

Hedge__Migration__Message *peer_ask(struct peer *peer, const Hedge__Migration__Message *question,
                                    Hedge__Migration__Message__KindCase answer, struct err *e)
{
    scoped_message Hedge__Migration__Message *message =
        peer_send(peer, question, e) < 0 ? NULL : peer_receive(peer, e);
    if (!message || message->kind_case == answer)
        return pointer_take(message);
    err_record(e, EPROTO, "the answer of %s makes no sense", peer->name);
    return NULL;
}

int peer_make_blocking(const struct peer *peer, struct err *e)
{
    return fcntl(peer->framed.fd, F_SETFL, 0) < 0 ? err_sys(e, "set up a socket") : 0;
}
