#include "zone-init/listeners.h"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include "lib/endpoint.h"
#include "lib/gpu-share.h"
#include "lib/socket.h"
#include "zone-init/loop.h"

/* 0 is none. */
static int listeners[GPU_FIRST_LISTENER + GPU_PORTS];

static int listen_once(size_t number, struct in_addr host, uint32_t port, struct err *e)
{
    if (listeners[number])
        return 0;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = host};
    scoped_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        socket_keep_alive(fd) < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return err_sys(e, "listen on port %u for an endpoint", port);
    if (loop_watch(fd, EPOLLIN, e) < 0)
        return -1;
    listeners[number] = fd_take(&fd);
    return 0;
}

int listeners_open(const uint32_t *ports, size_t count, bool has_gpu_share, struct err *e)
{
    for (size_t i = 0; i < MIN(count, ENDPOINTS_MAX); i++)
        if (listen_once(i + 1, endpoint_address(i), ports[i], e) < 0)
            return -1;
    for (uint32_t i = 0; has_gpu_share && i < GPU_PORTS; i++)
        if (listen_once(GPU_FIRST_LISTENER + i, (struct in_addr){htonl(GPU_CHANNEL_ADDRESS)},
                        GPU_FIRST_PORT + i, e) < 0)
            return -1;
    return 0;
}

int listeners_accept(uint32_t number, int *socket, struct err *e)
{
    int listener = number < COUNT_OF(listeners) ? listeners[number] : 0;
    if (!listener)
        return err_set(e, ENOENT, "the zone has no endpoint %u", number);
    if (!loop_ready(listener) || (*socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0)
        return 0;
    if (errno != EAGAIN)
        return err_sys(e, "take a connection to an endpoint");
    loop_clear(listener);
    return 0;
}
