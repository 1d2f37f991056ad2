/* The connection: its socket, and what nghttp2 finds on it. */
#include "lib/rpc-wire.h"

#include <stdio.h>
#include <sys/socket.h>

#include "lib/text.h"

enum {
    STREAM_WINDOW = 1024 * 1024,
    /* nghttp2 ends the connection over a longer header. A peer that knows this ends only the call. */
    HEADERS_MAX = 64 * 1024,
    READ_BYTES = 64 * 1024,
    WRITE_BYTES = 96 * 1024,
};

static struct rpc_exchange *exchange_of(nghttp2_session *session, const nghttp2_frame *frame)
{
    return nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
}

static int on_headers_begin(nghttp2_session *session, const nghttp2_frame *frame, void *wire)
{
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct rpc_exchange *exchange = rpc_exchange_new(wire);
    exchange->stream = frame->hd.stream_id;
    return nghttp2_session_set_stream_user_data(session, exchange->stream, exchange);
}

static void replace_text(char **text, const char *value)
{
    free(*text);
    *text = xstrdup(value);
}

/* nghttp2 ends both texts with a NUL, and limits each to 64 KiB. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name_bytes,
                     size_t name_size, const uint8_t *value_bytes, size_t value_size, uint8_t flags,
                     void *wire)
{
    (void)name_size, (void)value_size, (void)flags, (void)wire;
    const char *name = (const char *)name_bytes, *value = (const char *)value_bytes;
    struct rpc_exchange *exchange = exchange_of(session, frame);
    if (!exchange)
        return 0;
    if (exchange->wire->is_server) {
        if (text_equal(name, ":path"))
            replace_text(&exchange->path, value);
        else if (text_equal(name, "grpc-timeout"))
            exchange->timeout_ms = rpc_timeout_parse(value);
    } else if (text_equal(name, "grpc-status")) {
        snprintf(exchange->status.number, sizeof exchange->status.number, "%s", value);
    } else if (text_equal(name, "grpc-message")) {
        replace_text(&exchange->status.text, value);
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data, size_t size,
                   void *wire)
{
    (void)flags, (void)wire;
    /* Only a stream's own window holds its sender back, so that it cannot hold up the others. */
    nghttp2_session_consume_connection(session, size);
    struct rpc_exchange *exchange = nghttp2_session_get_stream_user_data(session, stream);
    if (exchange && size) {
        byte_queue_add(&exchange->inbox, data, size);
        rpc_exchange_stir(exchange);
    }
    return 0;
}

static bool ends_stream(const nghttp2_frame *frame)
{
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
}

/* For a server that is still there, but gave a call no status. */
static void supply_status(struct rpc_exchange *exchange, int code, const char *text)
{
    if (exchange->wire->is_server || *exchange->status.number)
        return;
    struct err failure;
    err_record(&failure, code, "%s", text);
    free(exchange->status.text);
    exchange->status = rpc_status_from(&failure);
}

static int on_frame_received(nghttp2_session *session, const nghttp2_frame *frame, void *wire)
{
    (void)wire;
    struct rpc_exchange *exchange = exchange_of(session, frame);
    if (!exchange || (frame->hd.type != NGHTTP2_HEADERS && !ends_stream(frame)))
        return 0;
    exchange->received_all = ends_stream(frame);
    if (exchange->wire->is_server) {
        rpc_exchange_stir(exchange);
    } else if (exchange->received_all) {
        supply_status(exchange, EIO, "the server's answer was not gRPC");
        rpc_exchange_mark_closed(exchange);
    }
    return 0;
}

/* A client that is still sending has to be told that nobody listens. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *wire)
{
    if (((struct rpc_wire *)wire)->is_server && ends_stream(frame) &&
        nghttp2_session_get_stream_remote_close(session, frame->hd.stream_id) == 0)
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_NO_ERROR);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t stream, uint32_t cause, void *wire)
{
    (void)wire;
    struct rpc_exchange *exchange = nghttp2_session_get_stream_user_data(session, stream);
    if (!exchange)
        return 0;
    /* A server refuses streams when it is going away. */
    if (cause != NGHTTP2_REFUSED_STREAM)
        supply_status(exchange, cause == NGHTTP2_CANCEL ? ECANCELED : EIO, "the server broke off the call");
    exchange->stream = 0;
    rpc_exchange_mark_closed(exchange);
    return 0;
}

static nghttp2_session *session_new(struct rpc_wire *wire)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) < 0 || nghttp2_option_new(&options) < 0)
        abort(); /* only for want of memory */
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_headers_begin);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    /* Some clients give the socket's path as the authority, which HTTP would refuse. */
    nghttp2_option_set_no_http_messaging(options, 1);
    /* Clients have the server's own rights, and may cancel as often as they like. */
    nghttp2_option_set_stream_reset_rate_limit(options, UINT32_MAX, UINT32_MAX);
#if NGHTTP2_VERSION_NUM >= 0x014300
    nghttp2_option_set_glitch_rate_limit(options, UINT32_MAX, UINT32_MAX);
#endif
    nghttp2_session *session = NULL;
    if ((wire->is_server ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(&session, callbacks,
                                                                                      wire, options) < 0)
        abort();
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return session;
}

void rpc_wire_open(struct rpc_wire *wire, int fd, bool is_server)
{
    *wire = (struct rpc_wire){.fd = fd, .is_server = is_server};
    TAILQ_INIT(&wire->stirred);
    wire->session = session_new(wire);
    nghttp2_settings_entry settings[] = {{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
                                         {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HEADERS_MAX},
                                         {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}};
    nghttp2_submit_settings(wire->session, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings) - is_server);
    nghttp2_session_set_local_window_size(wire->session, NGHTTP2_FLAG_NONE, 0, NGHTTP2_MAX_WINDOW_SIZE / 2);
}

void rpc_wire_lose(struct rpc_wire *wire)
{
    nghttp2_session_del(pointer_take(wire->session));
    byte_queue_clear(&wire->unwritten);
    struct rpc_exchange *exchange = NULL;
    LIST_FOREACH (exchange, &wire->exchanges, siblings) {
        exchange->stream = 0;
        rpc_exchange_mark_closed(exchange);
    }
}

void rpc_wire_close(struct rpc_wire *wire)
{
    rpc_wire_lose(wire);
    fd_close(&wire->fd);
}

bool rpc_wire_read(struct rpc_wire *wire)
{
    if (!wire->session)
        return false;
    uint8_t bytes[READ_BYTES];
    ssize_t count = recv(wire->fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN)
        return false;
    if (count <= 0 || nghttp2_session_mem_recv(wire->session, bytes, (size_t)count) < 0)
        rpc_wire_lose(wire);
    return count == sizeof bytes;
}

/* Frames are gathered, so that a whole answer costs one system call. */
static void gather_frames(struct rpc_wire *wire)
{
    while (wire->session && wire->unwritten.size < WRITE_BYTES) {
        const uint8_t *frame = NULL;
        ssize_t size = nghttp2_session_mem_send(wire->session, &frame);
        if (size < 0)
            rpc_wire_lose(wire);
        if (size <= 0)
            return;
        byte_queue_add(&wire->unwritten, frame, (size_t)size);
    }
}

void rpc_wire_write(struct rpc_wire *wire)
{
    struct byte_queue *unwritten = &wire->unwritten;
    for (gather_frames(wire); unwritten->size; gather_frames(wire)) {
        ssize_t count =
            send(wire->fd, byte_queue_front(unwritten), unwritten->size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count < 0 && errno == EAGAIN)
            return;
        /* The peer's last words may still be there to read. After them, reading finds the end. */
        if (count < 0)
            shutdown(wire->fd, SHUT_RDWR);
        byte_queue_drop(unwritten, count < 0 ? unwritten->size : (size_t)count);
    }
    if (wire->session && !nghttp2_session_want_read(wire->session) &&
        !nghttp2_session_want_write(wire->session))
        rpc_wire_lose(wire);
}
