#include "zone-driver/gpu/relay.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <sys/pidfd.h>

#include "lib/file.h"

enum { START_WAIT_MS = 60000, LOOK_AGAIN_MS = 50 };

struct flow {
    size_t size, sent;
    char data[64 * KIB];
};

static int await_server(int port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    for (int waited = 0; waited < START_WAIT_MS; waited += LOOK_AGAIN_MS, usleep(LOOK_AGAIN_MS * 1000)) {
        scoped_fd int fd = socket(AF_INET, SOCK_STREAM, 0);
        if (fd >= 0 && setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
            connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
            return fd_take(&fd);
    }
    return -1;
}

/* Returns whether the connection goes on. */
static bool advance(struct flow *flow, int from, int to)
{
    if (flow->sent == flow->size) {
        ssize_t size = recv(from, flow->data, sizeof flow->data, MSG_DONTWAIT);
        if (size <= 0)
            return size < 0 && errno == EAGAIN;
        flow->size = (size_t)size, flow->sent = 0;
    }
    ssize_t sent = send(to, flow->data + flow->sent, flow->size - flow->sent, MSG_DONTWAIT | MSG_NOSIGNAL);
    flow->sent += (size_t)MAX(sent, 0);
    return sent >= 0 || errno == EAGAIN;
}

/* It never blocks on one side, so it sees its client hang up even if the server has stopped reading. */
static void pump(int client, int server)
{
    static struct flow from[2];
    struct pollfd ends[] = {{.fd = client}, {.fd = server}};
    for (;;) {
        for (int i = 0; i < 2; i++)
            ends[i].events = (from[i].sent == from[i].size ? POLLIN : 0) |
                             (from[!i].sent < from[!i].size ? POLLOUT : 0) | (i ? 0 : POLLRDHUP);
        if (poll(ends, COUNT_OF(ends), -1) < 0)
            return;
        for (int i = 0; i < 2; i++)
            if (ends[i].revents & ~(POLLIN | POLLOUT) ||
                ((ends[i].revents & POLLIN || ends[!i].revents & POLLOUT) &&
                 !advance(&from[i], ends[i].fd, ends[!i].fd)))
                return;
    }
}

pid_t relay_start(int client, pid_t server, int port, struct err *e)
{
    pid_t pid = fork();
    if (pid)
        return pid < 0 ? err_sys(e, "start a relay") : pid;
    int process = pidfd_open(server, 0);
    int inner = process < 0 || setns(process, CLONE_NEWNET) < 0 ? -1 : await_server(port);
    if (inner >= 0)
        pump(client, inner);
    _exit(EXIT_SUCCESS);
}
