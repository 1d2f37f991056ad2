#include "network/dial.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/endpoint.h"
#include "lib/framed-wait.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/socket.h"
#include "lib/text.h"
#include "lib/units.h"
#include "network/dial-relay.h"
#include "network/filter/describe.h"
#include "network/filter/maps.h"
#include "network/filter/node-addresses.h"
#include "network/filter/policy.h"
#include "network/flows/log.h"

enum { CONNECT_TIMEOUT_MS = 30000, REPORT_WAIT_MS = 1000, ADDRESSES_TRIED_MAX = 8 };

struct dial {
    const struct settings *settings;
    const char *zone;
    int record; /* of the zone's filter, as it was last judged by */
    struct endpoint endpoint;
    struct destination to;
    struct dial_report report;
};

static void report(struct dial *dial, enum record_kind kind)
{
    dial->report.record.kind = kind;
    dial->report.record.flow.seen_ns = monotonic_ns();
    struct err ignored; /* zone-net is down, and its list starts afresh anyway */
    scoped_free char *path = xasprintf("%s/" ZONE_NET_SOCKET, dial->settings->runtime_directory);
    scoped(framed_close) struct framed framed = framed_make(socket_connect(path, &ignored), 0);
    ProtobufCBinaryData bytes = {sizeof dial->report, (uint8_t *)&dial->report};
    if (framed.fd >= 0)
        framed_send_wait(&framed, net_request(DIAL_REPORT, .dial_report = bytes), REPORT_WAIT_MS, &ignored);
}

static bool judge(struct dial *dial, bool is_new)
{
    scoped_free char *path = filter_record_path(dial->settings, dial->zone);
    fd_close(&dial->record);
    dial->record = open(path, O_RDONLY | O_CLOEXEC);
    uint32_t *decided_by = &dial->report.record.flow.decided_by;
    *decided_by = REASON_POD_LIST;
    struct err ignored; /* the rules were checked, so the zone has gone */
    scoped_message Hedge__Net__Filter *filter = filter_record_read_file(path, &ignored);
    if (!filter)
        return false;
    *decided_by = filter->rules->quarantined ? REASON_QUARANTINE : REASON_DEFAULT;
    if (filter->rules->quarantined || *dial->endpoint.path)
        return !filter->rules->quarantined;
    /* The record may not have caught up with a restart of zone-net yet. Later, it is we who may not have. */
    if (is_new) {
        message_free(filter->node);
        filter->node = describe_node(dial->settings);
    }
    scoped(policy_free) struct policy policy = {0};
    return policy_read(filter, &policy, &ignored) == 0 && policy_allows_dial(&policy, &dial->to, decided_by);
}

/* New rules replace the record. A message about them could be kept waiting behind the zone's data. */
static bool is_still_allowed(void *context)
{
    struct dial *dial = context;
    struct stat status;
    return (fstat(dial->record, &status) == 0 && status.st_nlink > 0) || judge(dial, false);
}

union socket_address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
};

static union socket_address socket_address_of(const struct in6_addr *address, uint16_t port)
{
    if (IN6_IS_ADDR_V4MAPPED(address))
        return (union socket_address){.four = {AF_INET, htons(port), {address->s6_addr32[3]}, {0}}};
    return (union socket_address){
        .six = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = *address}};
}

static struct in6_addr address_in(const struct sockaddr *any)
{
    union socket_address copy = {0};
    memcpy(&copy, any, any->sa_family == AF_INET ? sizeof copy.four : sizeof copy.six);
    return any->sa_family == AF_INET ? address_of_ipv4(&copy.four.sin_addr) : copy.six.sin6_addr;
}

static enum reason guard_of(const struct settings *settings, const struct in6_addr *address)
{
    const uint8_t *four = &address->s6_addr[12];
    bool is_four = IN6_IS_ADDR_V4MAPPED(address);
    if (is_four ? four[0] == 169 && four[1] == 254 : IN6_IS_ADDR_LINKLOCAL(address))
        return REASON_LINK_LOCAL;
    return node_addresses_may_hold(settings, address) ? REASON_NODE_SERVICE : REASON_DEFAULT;
}

static int connect_tcp(struct dial *dial, int client, struct err *e)
{
    union socket_address peer = socket_address_of(&dial->to.address, dial->to.port);
    scoped_fd int fd = socket(peer.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_PRIORITY, &(int){DIAL_PRIORITY}, sizeof(int)) < 0 ||
        socket_keep_alive(fd) < 0 || (connect(fd, &peer.any, sizeof peer) < 0 && errno != EINPROGRESS))
        return err_sys(e, "connect");
    struct pollfd waits[] = {{fd, POLLOUT, 0}, {client, 0, 0}};
    int cause = ETIMEDOUT;
    if (poll(waits, COUNT_OF(waits), CONNECT_TIMEOUT_MS) > 0 && waits[0].revents)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    if (cause)
        return err_code(e, waits[1].revents ? ECANCELED : cause, "connect");
    return fd_take(&fd);
}

static int try_address(struct dial *dial, struct in6_addr address, int client, struct err *e)
{
    dial->to = (struct destination){dial->endpoint.target.name, address, dial->endpoint.target.first_port,
                                    guard_of(dial->settings, &address)};
    struct flow_key *key = &dial->report.record.key;
    key->protocol = IPPROTO_TCP, key->peer = address_for_filter(address),
    key->peer_port = htons(dial->to.port);
    if (!judge(dial, true)) {
        report(dial, RECORD_DENIED);
        return err_set(e, EPERM, "it is denied");
    }
    int fd = connect_tcp(dial, client, e);
    if (fd < 0)
        report(dial, RECORD_ENDED);
    return fd;
}

static int dial_host(struct dial *dial, int client, struct err *e)
{
    const struct rule *target = &dial->endpoint.target;
    if (target->host != HOST_NAME)
        return try_address(dial, target->address, client, e);
    struct addrinfo *found = NULL;
    int problem = getaddrinfo(target->name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (problem)
        return err_set(e, EHOSTUNREACH, "look up %s: %s", target->name, gai_strerror(problem));
    int fd = -1, tried = 0;
    for (const struct addrinfo *one = found; one && fd < 0 && tried++ < ADDRESSES_TRIED_MAX;
         one = one->ai_next)
        fd = try_address(dial, address_in(one->ai_addr), client, e);
    freeaddrinfo(found);
    return fd;
}

/* A server's full backlog cannot be polled for. */
static int connect_unix(const char *path, int client, struct err *e)
{
    enum { RETRY_MS = 50 };
    int fd = socket_connect(path, e);
    for (int waited = 0; fd < 0 && e->code == EAGAIN && waited < CONNECT_TIMEOUT_MS &&
                         poll(&(struct pollfd){client, 0, 0}, 1, RETRY_MS) == 0;
         waited += RETRY_MS)
        fd = socket_connect(path, e);
    return fd;
}

/* The zone would be root at our own sockets. Whoever owns the directory must not lead it elsewhere by a link.
 */
static int dial_path(struct dial *dial, int client, struct err *e)
{
    scoped_fd int file = open(dial->endpoint.path, O_PATH | O_CLOEXEC);
    if (file < 0)
        return err_sys(e, "find %s", dial->endpoint.path);
    scoped_free char *held = xasprintf("/proc/self/fd/%d", file), *path = realpath(held, NULL),
                     *own = realpath(dial->settings->runtime_directory, NULL);
    if (!path || !own)
        return err_sys(e, "find %s", dial->endpoint.path);
    if (!text_equal(path, dial->endpoint.path))
        return err_set(e, ELOOP, "its path has a symbolic link, or is otherwise not the real one");
    const char *within = text_after(path, own);
    if (!within || *within != '/')
        return connect_unix(held, client, e);
    dial->report.record.flow.decided_by = REASON_NODE_SERVICE;
    report(dial, RECORD_DENIED);
    return err_set(e, EPERM, "it is denied");
}

void dial_serve(const struct settings *settings, const Hedge__Net__Request *request, struct framed *client)
{
    struct dial dial = {.settings = settings, .zone = request->zone, .record = -1};
    struct flow *flow = &dial.report.record.flow;
    struct uuid uuid;
    struct err e;
    if (!uuid_read(request->zone, &uuid) || endpoint_parse(request->dial, &dial.endpoint, &e) < 0)
        return;
    memcpy(dial.report.record.uuid, uuid.bytes, sizeof uuid.bytes);
    *flow = (struct flow){.opened_ns = monotonic_ns(), .direction = EGRESS, .stage = FLOW_CONFIRMED};
    bool is_unix = *dial.endpoint.path;
    snprintf(dial.report.host, sizeof dial.report.host, "%s",
             is_unix ? dial.endpoint.path : dial.endpoint.target.name);
    scoped_fd int server = is_unix ? dial_path(&dial, client->fd, &e) : dial_host(&dial, client->fd, &e);
    if (server < 0) {
        if (e.code != EPERM && e.code != ECANCELED)
            log_warning("zone %s: dial %s: %s", request->zone, request->dial, e.text);
        return;
    }
    report(&dial, RECORD_OPENED);
    struct dial_relay relay = {
        .client = client, .server = server, .is_allowed = is_still_allowed, .context = &dial};
    bool was_allowed = dial_relay_run(&relay);
    flow->bytes[EGRESS] = relay.sent, flow->bytes[INGRESS] = relay.received;
    report(&dial, was_allowed ? RECORD_ENDED : RECORD_DENIED);
}
