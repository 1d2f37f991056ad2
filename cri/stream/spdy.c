/* A server's side of SPDY/3.1 as Kubernetes speaks it: the client opens every stream, and there is no flow
 * control but TCP's. */
#include <endian.h>
#include <string.h>

#include "cri/stream/spdy-headers.h"

enum { SYN_STREAM = 1, SYN_REPLY = 2, RST_STREAM = 3, PING = 6, GOAWAY = 7, HEADERS = 8 };
enum { HEAD_SIZE = 8, CONTROL_VERSION_3 = 0x8003, FIN = 1, REFUSED_STREAM = 3 };
enum { STREAM_MASK = 0x7fffffff, LENGTH_MASK = 0xffffff, SENT_FRAME_MAX = 64 * 1024 };

struct spdy {
    struct mux mux;
    struct mux_ends ends;
    struct spdy_headers headers;
    uint32_t newest_stream;

    /* The frame that is coming in. Data is passed on as it comes; only a control frame's payload is kept. */
    uint8_t head[HEAD_SIZE];
    size_t head_used, payload_used;
    uint8_t payload[SPDY_HEADERS_MAX];
};

static void write_number(struct spdy *spdy, uint32_t number)
{
    uint32_t bytes = htobe32(number);
    spdy->ends.write(spdy->ends.sink, &bytes, sizeof bytes);
}

/* Each of our control frames starts with a number. The caller writes the `more` bytes that follow it. */
static void write_control(struct spdy *spdy, uint32_t type, uint32_t number, size_t more)
{
    uint32_t start[] = {htobe32((uint32_t)CONTROL_VERSION_3 << 16 | type), htobe32(4 + more),
                        htobe32(number)};
    spdy->ends.write(spdy->ends.sink, start, sizeof start);
}

static void write_data_head(struct spdy *spdy, uint32_t stream, uint32_t flags, size_t size)
{
    uint32_t head[] = {htobe32(stream), htobe32(flags << 24 | size)};
    spdy->ends.write(spdy->ends.sink, head, sizeof head);
}

static void spdy_send(struct mux *mux, uint32_t stream, const void *data, size_t size)
{
    struct spdy *spdy = (struct spdy *)mux;
    for (size_t done = 0; done < size; done += SENT_FRAME_MAX) {
        size_t part = MIN(size - done, SENT_FRAME_MAX);
        write_data_head(spdy, stream, 0, part);
        spdy->ends.write(spdy->ends.sink, (const uint8_t *)data + done, part);
    }
}

static void spdy_end(struct mux *mux, uint32_t stream)
{
    write_data_head((struct spdy *)mux, stream, FIN, 0);
}

static void spdy_accept(struct mux *mux, uint32_t stream)
{
    struct spdy *spdy = (struct spdy *)mux;
    uint8_t block[SPDY_EMPTY_HEADERS_MAX];
    size_t size = spdy_headers_write_empty(&spdy->headers, block);
    write_control(spdy, SYN_REPLY, stream, size);
    spdy->ends.write(spdy->ends.sink, block, size);
}

static void spdy_refuse(struct mux *mux, uint32_t stream)
{
    write_control((struct spdy *)mux, RST_STREAM, stream, 4);
    write_number((struct spdy *)mux, REFUSED_STREAM);
}

/* A server's pings are even, and a client's odd. */
static void spdy_ping(struct mux *mux)
{
    write_control((struct spdy *)mux, PING, 2, 0);
}

/* Every block has to be read, even one of no use, since the next is compressed against it. */
static int take_headers(struct spdy *spdy, uint32_t type, size_t offset, struct err *e)
{
    uint32_t stream = spdy_number(spdy->payload) & STREAM_MASK;
    struct stream_headers headers;
    if (spdy_headers_read(&spdy->headers, spdy->payload + offset, spdy->payload_used - offset, &headers, e) <
        0)
        return -1;
    if (type == SYN_STREAM) {
        if (stream % 2 == 0 || stream <= spdy->newest_stream)
            return err_set(e, EPROTO, "a new stream cannot have the number %u", stream);
        spdy->newest_stream = stream;
        spdy->ends.reader->opened(spdy->ends.owner, stream, &headers);
    }
    if (spdy->head[4] & FIN)
        spdy->ends.reader->ended(spdy->ends.owner, stream, false);
    return 0;
}

static int take_control(struct spdy *spdy, struct err *e)
{
    static const size_t fixed_size[] = {
        [SYN_STREAM] = 10, [SYN_REPLY] = 4, [RST_STREAM] = 8, [PING] = 4, [HEADERS] = 4};
    uint32_t type = spdy_number(spdy->head) & 0xffff, first = spdy_number(spdy->payload);
    if (type < COUNT_OF(fixed_size) && spdy->payload_used < fixed_size[type])
        return err_set(e, EPROTO, "a control frame of type %u is cut short", type);
    switch (type) {
    case SYN_STREAM:
    case SYN_REPLY:
    case HEADERS:
        return take_headers(spdy, type, fixed_size[type], e);
    case RST_STREAM:
        spdy->ends.reader->ended(spdy->ends.owner, first & STREAM_MASK, true);
        return 0;
    case PING:
        if (first % 2)
            write_control(spdy, PING, first, 0);
        return 0;
    case GOAWAY:
        return err_set(e, ECONNRESET, "the client has left");
    default:
        return 0;
    }
}

static int check_control_head(const struct spdy *spdy, size_t length, struct err *e)
{
    if (spdy_number(spdy->head) >> 16 != CONTROL_VERSION_3)
        return err_set(e, EPROTO, "a control frame is not of SPDY/3");
    if (length > sizeof spdy->payload)
        return err_set(e, EMSGSIZE, "a control frame is over the limit of %zu bytes", sizeof spdy->payload);
    return 0;
}

static int spdy_feed(struct mux *mux, const uint8_t *data, size_t size, struct err *e)
{
    struct spdy *spdy = (struct spdy *)mux;
    for (const uint8_t *end = data + size; data < end;) {
        while (spdy->head_used < HEAD_SIZE && data < end)
            spdy->head[spdy->head_used++] = *data++;
        if (spdy->head_used < HEAD_SIZE)
            break;
        bool is_control = spdy->head[0] & 0x80;
        uint32_t stream = spdy_number(spdy->head);
        size_t length = spdy_number(spdy->head + 4) & LENGTH_MASK;
        size_t part = MIN(length - spdy->payload_used, (size_t)(end - data));
        if (is_control && check_control_head(spdy, length, e) < 0)
            return -1;
        if (is_control)
            memcpy(spdy->payload + spdy->payload_used, data, part);
        else if (part)
            spdy->ends.reader->received(spdy->ends.owner, stream, data, part);
        data += part;
        spdy->payload_used += part;
        if (spdy->payload_used < length)
            break;
        if (is_control && take_control(spdy, e) < 0)
            return -1;
        if (!is_control && spdy->head[4] & FIN)
            spdy->ends.reader->ended(spdy->ends.owner, stream, false);
        spdy->head_used = spdy->payload_used = 0;
    }
    return 0;
}

static void spdy_free(struct mux *mux)
{
    spdy_headers_free(&((struct spdy *)mux)->headers);
    free(mux);
}

struct mux *spdy_new(struct mux_ends ends)
{
    struct spdy *spdy = xcalloc(1, sizeof *spdy);
    spdy->mux =
        (struct mux){spdy_feed, spdy_send, spdy_ping, spdy_free, spdy_accept, spdy_refuse, spdy_end, NULL};
    spdy->ends = ends;
    spdy_headers_init(&spdy->headers);
    return &spdy->mux;
}
