#include "lib/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

static int socket_for(const char *path, struct sockaddr_un *address, struct err *e)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address->sun_path)
        return err_set(e, ENAMETOOLONG, "the socket path %s is longer than %zu bytes", path,
                       sizeof address->sun_path - 1);
    memcpy(address->sun_path, path, strlen(path));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return fd < 0 ? err_sys(e, "make a socket") : fd;
}

int socket_listen(const char *path, struct err *e)
{
    struct sockaddr_un address;
    scoped_fd int fd = socket_for(path, &address, e);
    if (fd < 0)
        return -1;
    unlink(path);
    /* The file takes its mode from the socket, so it is never open to others. */
    if (fchmod(fd, 0600) < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return err_sys(e, "listen on %s", path);
    return fd_take(&fd);
}

int socket_connect(const char *path, struct err *e)
{
    struct sockaddr_un address;
    scoped_fd int fd = socket_for(path, &address, e);
    if (fd < 0)
        return -1;
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return err_sys(e, "connect to %s", path);
    return fd_take(&fd);
}

int socket_check_wanted(int client, struct err *e)
{
    return poll(&(struct pollfd){client, POLLRDHUP, 0}, 1, 0) > 0 ? err_set(e, ECANCELED, "it was cancelled")
                                                                  : 0;
}

int socket_keep_alive(int fd)
{
    enum { IDLE_S = 30, PROBE_INTERVAL_S = 10 };
    return setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int)) < 0 ||
                   setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){IDLE_S}, sizeof(int)) < 0
               ? -1
               : setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){PROBE_INTERVAL_S}, sizeof(int));
}
