#include "zone-init/listeners.h"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include "lib/endpoint.h"
#include "lib/socket.h"
#include "zone-init/loop.h"

static int listeners[ENDPOINTS_MAX];
static size_t listener_count;

int listeners_open(const uint32_t *ports, size_t count, struct err *e)
{
    for (; listener_count < MIN(count, ENDPOINTS_MAX); listener_count++) {
        struct sockaddr_in address = {.sin_family = AF_INET,
                                      .sin_port = htons((uint16_t)ports[listener_count]),
                                      .sin_addr = endpoint_address(listener_count)};
        scoped_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
            socket_keep_alive(fd) < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
            listen(fd, SOMAXCONN) < 0)
            return err_sys(e, "listen on port %u for an endpoint", ports[listener_count]);
        if (loop_watch(fd, EPOLLIN, e) < 0)
            return -1;
        listeners[listener_count] = fd_take(&fd);
    }
    return 0;
}

int listeners_accept(uint32_t number, int *socket, struct err *e)
{
    if (number == 0 || number > listener_count)
        return err_set(e, ENOENT, "the zone has no endpoint %u", number);
    int listener = listeners[number - 1];
    if (!loop_ready(listener) || (*socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0)
        return 0;
    if (errno != EAGAIN)
        return err_sys(e, "take a connection to an endpoint");
    loop_clear(listener);
    return 0;
}
