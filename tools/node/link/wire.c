#include "tools/node/link/wire.h"

#include <poll.h>
#include <string.h>
#include <sys/uio.h>

enum { PAGE_BYTES = 4096, PAGES_PER_READ = 64 };

struct header {
    uint32_t type, channel, size;
};

void wire_close(struct wire *wire)
{
    fd_close(&wire->fd);
    byte_queue_clear(&wire->in);
    byte_queue_clear(&wire->out);
}

void wire_put(struct wire *wire, uint32_t type, uint32_t channel, const void *body, size_t size)
{
    struct header header = {type, channel, (uint32_t)size};
    byte_queue_add(&wire->out, &header, sizeof header);
    byte_queue_add(&wire->out, body, size);
}

void wire_put_number(struct wire *wire, uint32_t type, uint32_t channel, uint32_t number)
{
    wire_put(wire, type, channel, &number, sizeof number);
}

static int closed(struct err *e)
{
    return err_set(e, ECONNRESET, "the connection was closed");
}

int wire_flush(struct wire *wire, struct err *e)
{
    if (byte_queue_flush(&wire->out, wire->fd) == 0)
        return 0;
    return errno == EPIPE || errno == ECONNRESET ? closed(e) : err_sys(e, "send");
}

short wire_events(const struct wire *wire)
{
    return wire->out.size ? POLLIN | POLLOUT : POLLIN;
}

int wire_fill(struct wire *wire, struct err *e)
{
    /* A virtio port yields a page per read, but goes on to the next for each entry of a vector. */
    struct iovec pages[PAGES_PER_READ];
    uint8_t *end = byte_queue_reserve(&wire->in, PAGES_PER_READ * PAGE_BYTES);
    for (size_t i = 0; i < PAGES_PER_READ; i++)
        pages[i] = (struct iovec){end + i * PAGE_BYTES, PAGE_BYTES};
    ssize_t count = TEMP_FAILURE_RETRY(readv(wire->fd, pages, PAGES_PER_READ));
    if (count == 0 || (count < 0 && errno == ECONNRESET))
        return closed(e);
    if (count < 0)
        return errno == EAGAIN ? 0 : err_sys(e, "receive");
    wire->in.size += (size_t)count;
    return 0;
}

int wire_next(struct wire *wire, struct wire_frame *frame, struct err *e)
{
    struct header header;
    if (wire->in.size < sizeof header)
        return 0;
    const char *start = wire->in.data + wire->in.start;
    memcpy(&header, start, sizeof header);
    if (header.size > WIRE_BODY_MAX)
        return err_set(e, EPROTO, "a frame of %u bytes is over the limit of %d", header.size, WIRE_BODY_MAX);
    if (wire->in.size < sizeof header + header.size)
        return 0;
    *frame = (struct wire_frame){header.type, header.channel, header.size, start + sizeof header};
    byte_queue_drop(&wire->in, sizeof header + header.size);
    return 1;
}

static int wait_for(const struct wire *wire, short events, int timeout_ms, struct err *e)
{
    struct pollfd wanted = {.fd = wire->fd, .events = events};
    int ready = TEMP_FAILURE_RETRY(poll(&wanted, 1, timeout_ms));
    if (ready < 0)
        return err_sys(e, "poll");
    return ready ? 0 : err_set(e, ETIMEDOUT, "no answer in %d s", timeout_ms / 1000);
}

int wire_drain(struct wire *wire, int timeout_ms, struct err *e)
{
    while (wire_flush(wire, e) == 0) {
        if (wire->out.size == 0)
            return 0;
        if (wait_for(wire, POLLOUT, timeout_ms, e) < 0)
            break;
    }
    return -1;
}

int wire_await(struct wire *wire, struct wire_frame *frame, int timeout_ms, struct err *e)
{
    int found;
    while ((found = wire_next(wire, frame, e)) == 0)
        if (wire_flush(wire, e) < 0 || wait_for(wire, wire_events(wire), timeout_ms, e) < 0 ||
            wire_fill(wire, e) < 0)
            return -1;
    return found < 0 ? -1 : 0;
}

int wire_unpack(const struct wire_frame *frame, void *out, size_t size, struct err *e)
{
    if (frame->size != size)
        return err_set(e, EPROTO, "a frame of type %u has %u bytes, not %zu", frame->type, frame->size, size);
    memcpy(out, frame->body, size);
    return 0;
}
