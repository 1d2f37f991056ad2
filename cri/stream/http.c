#include "cri/stream/http.h"

#include <microhttpd.h>
#include <netinet/in.h>

#include "cri/stream/session.h"
#include "lib/text.h"
#include "lib/timer.h"

enum { SESSIONS_MAX = 512, CONNECTIONS_MAX = 640, REQUEST_MAX = 32 * 1024, REQUEST_TIMEOUT_S = 30 };

/* A request, until it has become a session. */
struct visit {
    struct streams *streams;
    struct ticket *ticket;
    const struct protocol *protocol;
    struct MHD_UpgradeResponseHandle *upgrade;
};

struct header {
    const char *name;
    char *values;
};

static enum MHD_Result gather(void *owner, enum MHD_ValueKind kind, const char *name, const char *value)
{
    (void)kind;
    struct header *header = owner;
    if (value && strcasecmp(name, header->name) == 0) {
        scoped_free char *earlier = header->values;
        header->values = xasprintf("%s%s%s", earlier, *earlier ? "," : "", value);
    }
    return MHD_YES;
}

/* A header's values as one list, to free. */
static char *header_values(struct MHD_Connection *connection, const char *name)
{
    struct header header = {name, xstrdup("")};
    MHD_get_connection_values(connection, MHD_HEADER_KIND, gather, &header);
    return header.values;
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status,
                               struct MHD_Response *response)
{
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status, const char *why)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(why), (char *)why, MHD_RESPMEM_MUST_COPY);
    MHD_add_response_header(response, "Content-Type", "text/plain; charset=utf-8");
    MHD_add_response_header(response, "Connection", "close");
    return respond(connection, status, response);
}

static void serve(void *owner);

/* The server closes the socket only in its next run, and does not ask for one. */
static void on_session_over(void *owner)
{
    scoped_free struct visit *visit = owner;
    visit->streams->session_count--;
    MHD_upgrade_action(visit->upgrade, MHD_UPGRADE_ACTION_CLOSE);
    timer_set(&visit->streams->server_due, visit->streams->loop, 0, serve, visit->streams);
}

static void on_upgraded(void *owner, struct MHD_Connection *connection, void *state, const char *early,
                        size_t early_size, MHD_socket fd, struct MHD_UpgradeResponseHandle *upgrade)
{
    (void)connection, (void)state;
    struct visit *visit = owner;
    struct streams *streams = visit->streams;
    struct visit lasting = {streams, .upgrade = upgrade};
    streams->session_count++;
    session_run((struct session_start){streams->loop, streams->zoned, pointer_take(visit->ticket),
                                       visit->protocol, fd, (const uint8_t *)early, early_size,
                                       on_session_over, xmemdup(&lasting, sizeof lasting)});
}

static enum MHD_Result upgrade(struct MHD_Connection *connection, struct visit *visit)
{
    scoped_free char *wish = header_values(connection, "Upgrade");
    scoped_free char *key = header_values(connection, "Sec-WebSocket-Key");
    scoped_free char *version = header_values(connection, "Sec-WebSocket-Version");
    bool websocket = header_lists(wish, "websocket");
    if (!websocket && !header_lists(wish, "SPDY/3.1"))
        return refuse(connection, MHD_HTTP_BAD_REQUEST, "the request must upgrade to SPDY/3.1 or websocket");
    if (websocket && (!*key || !header_lists(version, "13")))
        return refuse(connection, MHD_HTTP_BAD_REQUEST, "a WebSocket request needs a key and version 13");

    const char *protocol_header = websocket ? "Sec-WebSocket-Protocol" : "X-Stream-Protocol-Version";
    scoped_free char *offers = header_values(connection, protocol_header);
    const Runtime__V1__PortForwardRequest *ports = visit->ticket->port_forward;
    struct err e;
    if (!(visit->protocol = protocol_choose(offers, websocket, ports != NULL, &e)))
        return refuse(connection, MHD_HTTP_FORBIDDEN, e.text);
    if (ports && !ports->n_port && visit->protocol->carrier == OVER_WEBSOCKET)
        return refuse(connection, MHD_HTTP_BAD_REQUEST, "a port-forward over WebSocket must name its ports");

    struct MHD_Response *response = MHD_create_response_for_upgrade(on_upgraded, visit);
    MHD_add_response_header(response, "Upgrade", websocket ? "websocket" : "SPDY/3.1");
    if (*visit->protocol->name)
        MHD_add_response_header(response, protocol_header, visit->protocol->name);
    if (websocket)
        MHD_add_response_header(response, "Sec-WebSocket-Accept", websocket_prove(key).text);
    return respond(connection, MHD_HTTP_SWITCHING_PROTOCOLS, response);
}

/* Called after the headers, for each piece of a body, and at the request's end. */
static enum MHD_Result on_request(void *owner, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *body,
                                  size_t *body_size, void **state)
{
    (void)version, (void)body;
    struct streams *streams = owner;
    if (!*state) {
        *state = xmemdup(&(struct visit){.streams = streams}, sizeof(struct visit));
        return MHD_YES;
    }
    if (*body_size)
        return MHD_NO;
    struct visit *visit = *state;
    if (!text_equal(method, "GET") && !text_equal(method, "POST"))
        return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "the method must be GET or POST");
    if (!(visit->ticket = ticket_redeem(&streams->tickets, path, loop_now_ms(streams->loop))))
        return refuse(connection, MHD_HTTP_NOT_FOUND, "this URL is unknown, used or expired");
    if (streams->session_count >= SESSIONS_MAX) {
        scoped_free char *why = xasprintf("the node is serving its limit of %d streams", SESSIONS_MAX);
        return refuse(connection, MHD_HTTP_SERVICE_UNAVAILABLE, why);
    }
    return upgrade(connection, visit);
}

static void on_request_over(void *owner, struct MHD_Connection *connection, void **state,
                            enum MHD_RequestTerminationCode why)
{
    (void)owner, (void)connection, (void)why;
    scoped_free struct visit *visit = pointer_take(*state);
    if (visit)
        ticket_free(&visit->ticket);
}

static bool is_full(struct streams *streams)
{
    return MHD_get_daemon_info(streams->server, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections >=
           CONNECTIONS_MAX;
}

static void serve(void *owner)
{
    struct streams *streams = owner;
    bool was_full = is_full(streams);
    timer_cancel(&streams->server_due);
    MHD_run(streams->server);
    /* A server that was full listens again only in its next run. */
    MHD_UNSIGNED_LONG_LONG due_ms = 0;
    if ((was_full && !is_full(streams)) || streams->server_due ||
        MHD_get_timeout(streams->server, &due_ms) == MHD_YES)
        timer_set(&streams->server_due, streams->loop, due_ms, serve, streams);
}

static int on_ready(sd_event_source *source, int fd, uint32_t events, void *owner)
{
    (void)source, (void)fd, (void)events;
    serve(owner);
    return 0;
}

int http_listen(struct streams *streams, struct err *e)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    scoped_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0)
        return err_sys(e, "listen for streams on 127.0.0.1");
    streams->port = ntohs(address.sin_port);
    struct MHD_OptionItem options[] = {{MHD_OPTION_LISTEN_SOCKET, fd_take(&fd), NULL},
                                       {MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX, NULL},
                                       {MHD_OPTION_CONNECTION_MEMORY_LIMIT, REQUEST_MAX, NULL},
                                       {MHD_OPTION_CONNECTION_TIMEOUT, REQUEST_TIMEOUT_S, NULL},
                                       {MHD_OPTION_END, 0, NULL}};
    streams->server = MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_TURBO | MHD_ALLOW_UPGRADE, 0, NULL, NULL,
                                       on_request, streams, MHD_OPTION_ARRAY, options,
                                       MHD_OPTION_NOTIFY_COMPLETED, on_request_over, NULL, MHD_OPTION_END);
    if (!streams->server)
        return err_sys(e, "start the streaming server");
    int events = MHD_get_daemon_info(streams->server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    int result = sd_event_add_io(streams->loop, NULL, events, EPOLLIN, on_ready, streams);
    if (result < 0)
        MHD_stop_daemon(streams->server);
    return result < 0 ? err_code(e, -result, "watch the streaming server") : 0;
}
