#include "zone-driver/tcp.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

int tcp_listen(int port, int backlog, struct err *e)
{
    scoped_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, backlog) < 0)
        return err_sys(e, "listen on port %d", port);
    return fd_take(&fd);
}
