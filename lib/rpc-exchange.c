/* One call on a wire: its headers, and its messages, each behind a flag and a length. */
#include <endian.h>
#include <string.h>

#include "lib/rpc-wire.h"

struct __attribute__((packed)) prefix {
    uint8_t is_compressed;
    uint32_t big_endian_size;
};

static void wake(struct rpc_wire *wire)
{
    if (wire->wake)
        wire->wake(wire);
}

struct rpc_exchange *rpc_exchange_new(struct rpc_wire *wire)
{
    struct rpc_exchange *exchange = xcalloc(1, sizeof *exchange);
    exchange->wire = wire;
    LIST_INSERT_HEAD(&wire->exchanges, exchange, siblings);
    return exchange;
}

void rpc_exchange_stir(struct rpc_exchange *exchange)
{
    if (exchange->stirred)
        return;
    exchange->stirred = true;
    exchange->wire->stirred_count++;
    TAILQ_INSERT_TAIL(&exchange->wire->stirred, exchange, in_line);
    wake(exchange->wire);
}

static void settle(struct rpc_exchange *exchange)
{
    if (!exchange->stirred)
        return;
    exchange->stirred = false;
    exchange->wire->stirred_count--;
    TAILQ_REMOVE(&exchange->wire->stirred, exchange, in_line);
}

struct rpc_exchange *rpc_wire_take_stirred(struct rpc_wire *wire)
{
    struct rpc_exchange *exchange = TAILQ_FIRST(&wire->stirred);
    if (exchange)
        settle(exchange);
    return exchange;
}

void rpc_exchange_mark_closed(struct rpc_exchange *exchange)
{
    exchange->closed = true;
    byte_queue_clear(&exchange->outbox);
    rpc_exchange_stir(exchange);
}

void rpc_exchange_free(struct rpc_exchange *exchange)
{
    struct rpc_wire *wire = exchange->wire;
    if (exchange->stream) {
        nghttp2_session_set_stream_user_data(wire->session, exchange->stream, NULL);
        nghttp2_submit_rst_stream(wire->session, NGHTTP2_FLAG_NONE, exchange->stream, NGHTTP2_CANCEL);
    }
    settle(exchange);
    LIST_REMOVE(exchange, siblings);
    byte_queue_clear(&exchange->inbox);
    byte_queue_clear(&exchange->outbox);
    free(exchange->status.text);
    free(exchange->path);
    free(exchange);
    wake(wire);
}

static nghttp2_nv field(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), NGHTTP2_NV_FLAG_NONE};
}

static void send_status(struct rpc_exchange *exchange)
{
    const struct rpc_status *status = &exchange->status;
    nghttp2_nv trailers[] = {field("grpc-status", status->number), field("grpc-message", status->text ?: "")};
    nghttp2_submit_trailer(exchange->wire->session, exchange->stream, trailers, status->text ? 2 : 1);
}

static ssize_t fill_frame(nghttp2_session *session, int32_t stream, uint8_t *frame, size_t room,
                          uint32_t *flags, nghttp2_data_source *source, void *wire)
{
    (void)source, (void)wire;
    struct rpc_exchange *exchange = nghttp2_session_get_stream_user_data(session, stream);
    if (!exchange || exchange->closed || (!exchange->outbox.size && !exchange->sent_all))
        return NGHTTP2_ERR_DEFERRED;
    size_t size = MIN(room, exchange->outbox.size);
    if (size) {
        memcpy(frame, byte_queue_front(&exchange->outbox), size);
        byte_queue_drop(&exchange->outbox, size);
    }
    if (exchange->outbox.size)
        return (ssize_t)size;
    byte_queue_clear(&exchange->outbox);
    exchange->drained = true;
    rpc_exchange_stir(exchange);
    if (exchange->sent_all)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (exchange->sent_all && exchange->wire->is_server) {
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        send_status(exchange);
    }
    return (ssize_t)size;
}

static const nghttp2_data_provider from_outbox = {.read_callback = fill_frame};

struct rpc_exchange *rpc_exchange_call(struct rpc_wire *wire, const ProtobufCServiceDescriptor *service,
                                       const char *method, struct rpc_header extra, uint64_t timeout_ms)
{
    scoped_free char *path = xasprintf("/%s/%s", service->name, method);
    scoped_free char *timeout = timeout_ms ? rpc_timeout_format(timeout_ms) : NULL;
    enum { FIXED_HEADERS = 6 };
    nghttp2_nv headers[FIXED_HEADERS + 2] = {field(":method", "POST"),
                                             field(":scheme", "http"),
                                             field(":path", path),
                                             field(":authority", "localhost"),
                                             field("content-type", "application/grpc"),
                                             field("te", "trailers")};
    size_t count = FIXED_HEADERS;
    if (timeout)
        headers[count++] = field("grpc-timeout", timeout);
    if (extra.key)
        headers[count++] = field(extra.key, extra.value);
    struct rpc_exchange *exchange = rpc_exchange_new(wire);
    int32_t stream = wire->session
                         ? nghttp2_submit_request(wire->session, NULL, headers, count, &from_outbox, exchange)
                         : -1;
    if (stream < 0)
        rpc_exchange_mark_closed(exchange);
    else
        exchange->stream = stream;
    exchange->began_sending = true;
    return exchange;
}

void rpc_exchange_send(struct rpc_exchange *exchange, const void *message)
{
    if (exchange->closed || exchange->sent_all)
        return;
    if (message) {
        size_t size = protobuf_c_message_get_packed_size(message);
        struct prefix prefix = {.big_endian_size = htobe32((uint32_t)size)};
        uint8_t *bytes = byte_queue_reserve(&exchange->outbox, sizeof prefix + size);
        memcpy(bytes, &prefix, sizeof prefix);
        exchange->outbox.size += sizeof prefix + protobuf_c_message_pack(message, bytes + sizeof prefix);
    }
    exchange->sent_all = !message;
    exchange->drained = false;
    nghttp2_session *session = exchange->wire->session;
    if (exchange->began_sending) {
        nghttp2_session_resume_data(session, exchange->stream);
    } else {
        nghttp2_nv headers[] = {field(":status", "200"), field("content-type", "application/grpc")};
        nghttp2_submit_response(session, exchange->stream, headers, COUNT_OF(headers), &from_outbox);
        exchange->began_sending = true;
    }
    wake(exchange->wire);
}

static void credit(struct rpc_exchange *exchange, size_t size)
{
    if (size <= exchange->credited)
        return;
    nghttp2_session *session = exchange->wire->session;
    if (exchange->stream) {
        nghttp2_session_consume_stream(session, exchange->stream, size - exchange->credited);
        if (nghttp2_session_want_write(session))
            wake(exchange->wire);
    }
    exchange->credited = size;
}

int rpc_exchange_take(struct rpc_exchange *exchange, const ProtobufCMessageDescriptor *type, void **message,
                      struct err *e)
{
    struct byte_queue *inbox = &exchange->inbox;
    struct prefix prefix = {0};
    if (inbox->size >= sizeof prefix)
        memcpy(&prefix, byte_queue_front(inbox), sizeof prefix);
    size_t size = be32toh(prefix.big_endian_size), whole = sizeof prefix + size;
    if (prefix.is_compressed)
        return err_set(e, ENOSYS, "compressed messages are not supported");
    if (size > RPC_MESSAGE_MAX)
        return err_set(e, EFBIG, "a message of %zu bytes is over the limit of %ju MiB", size,
                       (uintmax_t)(RPC_MESSAGE_MAX / MIB));
    /* Also for a part, since a message may be larger than the window. */
    credit(exchange, MIN(whole, inbox->size));
    if (inbox->size < whole)
        return inbox->size && exchange->received_all ? err_set(e, EINVAL, "a message was cut short") : 0;
    *message = protobuf_c_message_unpack(type, NULL, size, byte_queue_front(inbox) + sizeof prefix);
    exchange->credited -= whole;
    byte_queue_drop(inbox, whole);
    if (!inbox->size)
        byte_queue_clear(inbox);
    return *message ? 1 : err_set(e, EINVAL, "a message is not a valid %s", type->short_name);
}
