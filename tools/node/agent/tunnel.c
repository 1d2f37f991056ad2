/* HTTP's CONNECT, which is how Kubernetes' API server reaches kubelet and the pods. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>

#include "lib/file.h"
#include "lib/text.h"
#include "lib/units.h"
#include "tools/node/agent/services.h"

enum { REQUEST_MAX = 4096, CHUNK = 128 * 1024 };

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* A byte at a time, since what follows the request belongs to the tunnel. */
static int read_request(int fd, char request[REQUEST_MAX], struct err *e)
{
    for (size_t size = 1; size < REQUEST_MAX; size++) {
        if (read_full(fd, request + size - 1, 1) != 1)
            return err_set(e, ECONNRESET, "the request is cut off");
        request[size] = '\0';
        if (size >= 4 && text_equal(request + size - 4, "\r\n\r\n"))
            return 0;
    }
    return err_set(e, E2BIG, "the request is longer than %d bytes", REQUEST_MAX);
}

static int parse_target(const char *request, union address *address, struct err *e)
{
    char host[INET6_ADDRSTRLEN], digits[8];
    uint64_t port;
    bool v6 = sscanf(request, "CONNECT [%45[0-9a-fA-F:.]]:%7s HTTP/", host, digits) == 2;
    bool v4 = !v6 && sscanf(request, "CONNECT %45[0-9.]:%7s HTTP/", host, digits) == 2;
    address->any.sa_family = v6 ? AF_INET6 : AF_INET;
    if (!(v6 && inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1) &&
        !(v4 && inet_pton(AF_INET, host, &address->v4.sin_addr) == 1))
        return err_set(e, EINVAL, "the request is not CONNECT with an IP address and a port");
    if (number_parse(digits, 1, UINT16_MAX, &port, e) < 0)
        return err_wrap(e, "port");
    *(v6 ? &address->v6.sin6_port : &address->v4.sin_port) = htons(port);
    return 0;
}

static int dial(int client, struct err *e)
{
    char request[REQUEST_MAX];
    union address address = {.v6 = {0}};
    if (read_request(client, request, e) < 0 || parse_target(request, &address, e) < 0)
        return -1;
    scoped_fd int server = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int on = 1;
    if (server < 0 || setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0 ||
        connect(server, &address.any, sizeof address) < 0)
        return err_sys(e, "connect");
    return fd_take(&server);
}

/* The end of input is passed on, and a failure ends the other direction too. */
static void copy(int from, int to)
{
    static char chunk[CHUNK];
    ssize_t size;
    while ((size = read(from, chunk, sizeof chunk)) > 0 && write_all(to, chunk, (size_t)size) == 0)
        continue;
    shutdown(to, size == 0 ? SHUT_WR : SHUT_RDWR);
    if (size != 0)
        shutdown(from, SHUT_RDWR);
}

int serve_tunnel(struct wire *client, struct err *e)
{
    if (fcntl(client->fd, F_SETFL, 0) < 0)
        return err_sys(e, "make the connection blocking");
    scoped_fd int server = dial(client->fd, e);
    if (server < 0) {
        dprintf(client->fd, "HTTP/1.1 502 %s\r\n\r\n", text_make_printable(e->text));
        return 0;
    }
    dprintf(client->fd, "HTTP/1.1 200 OK\r\n\r\n");
    pid_t child = fork();
    if (child < 0)
        return err_sys(e, "start a tunnel's second direction");
    if (child == 0)
        copy(client->fd, server);
    else
        copy(server, client->fd);
    return 0;
}
