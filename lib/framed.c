#include "lib/framed.h"

#include <endian.h>
#include <string.h>
#include <sys/socket.h>

enum { HEADER_SIZE = sizeof(uint32_t) };

static void buffer_grow(struct framed_buffer *buffer, size_t size)
{
    buffer->data = xreallocarray(buffer->data, 1, size);
    buffer->size = size;
}

static void buffer_clear(struct framed_buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct framed_buffer){0};
}

struct framed framed_make(int fd, size_t limit)
{
    return (struct framed){.fd = fd, .limit = limit};
}

void framed_close(struct framed *f)
{
    fd_close(&f->fd);
    buffer_clear(&f->in);
    buffer_clear(&f->out);
}

size_t framed_backlog(const struct framed *f)
{
    return f->out.size - f->out.used;
}

int framed_send(struct framed *f, const ProtobufCMessage *message, struct err *e)
{
    size_t waiting = framed_backlog(f), size = protobuf_c_message_get_packed_size(message);
    if (f->out.used)
        memmove(f->out.data, f->out.data + f->out.used, waiting);
    f->out.used = 0;
    buffer_grow(&f->out, waiting + HEADER_SIZE + size);
    uint32_t header = htole32((uint32_t)size);
    memcpy(f->out.data + waiting, &header, HEADER_SIZE);
    protobuf_c_message_pack(message, f->out.data + waiting + HEADER_SIZE);
    return framed_flush(f, e);
}

int framed_flush(struct framed *f, struct err *e)
{
    while (framed_backlog(f)) {
        ssize_t count =
            send(f->fd, f->out.data + f->out.used, framed_backlog(f), MSG_NOSIGNAL | MSG_DONTWAIT);
        if (count < 0 && errno == EAGAIN)
            return 0;
        if (count < 0) {
            int cause = errno;
            buffer_clear(&f->out);
            return err_code(e, cause, "send");
        }
        f->out.used += (size_t)count;
    }
    buffer_clear(&f->out);
    return 0;
}

/* Returns 1 once `wanted` bytes are buffered. */
static int fill(struct framed *f, size_t wanted, struct err *e)
{
    if (f->in.size < wanted)
        buffer_grow(&f->in, wanted);
    while (f->in.used < wanted) {
        ssize_t count = recv(f->fd, f->in.data + f->in.used, wanted - f->in.used, MSG_DONTWAIT);
        if (count == 0)
            return err_set(e, ECONNRESET, "the connection was closed");
        if (count < 0)
            return errno == EAGAIN ? 0 : err_sys(e, "receive");
        f->in.used += (size_t)count;
    }
    return 1;
}

int framed_receive(struct framed *f, const ProtobufCMessageDescriptor *type, ProtobufCMessage **message,
                   struct err *e)
{
    int filled = fill(f, HEADER_SIZE, e);
    if (filled <= 0)
        return filled;
    uint32_t header = 0;
    memcpy(&header, f->in.data, HEADER_SIZE);
    size_t size = le32toh(header);
    if (size > f->limit)
        return err_set(e, EMSGSIZE, "a message of %zu bytes is over the limit of %zu", size, f->limit);
    filled = fill(f, HEADER_SIZE + size, e);
    if (filled <= 0)
        return filled;
    *message = protobuf_c_message_unpack(type, NULL, size, f->in.data + HEADER_SIZE);
    buffer_clear(&f->in);
    return *message ? 1 : err_set(e, EPROTO, "a message is not a valid %s", type->short_name);
}
