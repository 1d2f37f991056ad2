#include "tools/node/link/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/base.h"

enum { FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC };

static int unix_socket(const char *path, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if ((size_t)snprintf(address->sun_path, sizeof address->sun_path, "%s", path) >=
        sizeof address->sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    return socket(AF_UNIX, SOCK_STREAM | FLAGS, 0);
}

int node_unix_connect(const char *path)
{
    struct sockaddr_un address;
    scoped_fd int fd = unix_socket(path, &address);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    return fd_take(&fd);
}

int node_unix_listen(const char *path)
{
    struct sockaddr_un address;
    scoped_fd int fd = unix_socket(path, &address);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    return fd_take(&fd);
}

static int tcp_socket(uint16_t port, struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    scoped_fd int fd = socket(AF_INET, SOCK_STREAM | FLAGS, 0);
    int on = 1;
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0)
        return -1;
    return fd_take(&fd);
}

int node_tcp_connect(uint16_t port)
{
    struct sockaddr_in address;
    scoped_fd int fd = tcp_socket(port, &address);
    if (fd < 0 || (connect(fd, (struct sockaddr *)&address, sizeof address) < 0 && errno != EINPROGRESS))
        return -1;
    return fd_take(&fd);
}

int node_tcp_listen(uint16_t port)
{
    struct sockaddr_in address;
    scoped_fd int fd = tcp_socket(port, &address);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    return fd_take(&fd);
}

int node_accept(int listener)
{
    return accept4(listener, NULL, NULL, FLAGS);
}
