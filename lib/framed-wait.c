#include "lib/framed-wait.h"

#include <poll.h>

static int await(const struct framed *f, short events, int timeout_ms, struct err *e)
{
    int ready = TEMP_FAILURE_RETRY(poll(&(struct pollfd){f->fd, events, 0}, 1, timeout_ms));
    return ready > 0 ? 0 : err_code(e, ready ? errno : ETIMEDOUT, "wait for the other end");
}

int framed_send_wait(struct framed *f, const void *message, int timeout_ms, struct err *e)
{
    if (framed_send(f, message, e) < 0)
        return -1;
    while (framed_backlog(f))
        if (await(f, POLLOUT, timeout_ms, e) < 0 || framed_flush(f, e) < 0)
            return -1;
    return 0;
}

void *framed_receive_wait(struct framed *f, const ProtobufCMessageDescriptor *type, int timeout_ms,
                          struct err *e)
{
    ProtobufCMessage *message = NULL;
    while (await(f, POLLIN, timeout_ms, e) == 0 && framed_receive(f, type, &message, e) == 0)
        continue;
    return message;
}
