/* Kubernetes' channels in WebSocket messages. A message of any length is passed on in pieces. */
#include <nettle/base64.h>
#include <string.h>
#include <wslay/wslay.h>

#include "cri/stream/mux.h"

enum { PIECE_MAX = 32 * 1024, CLOSING_STREAM = 255 };

struct websocket {
    struct mux mux;
    struct mux_ends ends;
    enum websocket_form form;
    wslay_event_context_ptr context;
    struct err failure;

    const uint8_t *unread;
    size_t unread_size;

    /* The message that is coming in. wslay hands it over 4 KiB at a time, too little to pass on. */
    bool in_control_frame, stream_known;
    uint8_t stream;
    struct base64_decode_ctx base64;
    size_t piece_size;
    uint8_t piece[PIECE_MAX];
};

static ssize_t on_read(wslay_event_context_ptr context, uint8_t *buffer, size_t size, int flags, void *owner)
{
    (void)flags;
    struct websocket *socket = owner;
    size = MIN(size, socket->unread_size);
    if (!size) {
        wslay_event_set_error(context, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    memcpy(buffer, socket->unread, size);
    socket->unread += size;
    socket->unread_size -= size;
    return (ssize_t)size;
}

static ssize_t on_write(wslay_event_context_ptr context, const uint8_t *data, size_t size, int flags,
                        void *owner)
{
    (void)context, (void)flags;
    struct websocket *socket = owner;
    socket->ends.write(socket->ends.sink, data, size);
    return (ssize_t)size;
}

static void pass_piece_on(struct websocket *socket)
{
    uint8_t decoded[BASE64_DECODE_LENGTH(PIECE_MAX)];
    const uint8_t *data = socket->piece;
    size_t size = socket->piece_size;
    socket->piece_size = 0;
    if (socket->form == WEBSOCKET_BASE64) {
        if (!base64_decode_update(&socket->base64, &size, decoded, size, (const char *)data))
            err_record(&socket->failure, EPROTO, "a message is not base64");
        data = decoded;
    }
    if (!size || socket->failure.code)
        return;
    if (socket->form != WEBSOCKET_CLOSABLE || socket->stream != CLOSING_STREAM)
        socket->ends.reader->received(socket->ends.owner, socket->stream, data, size);
    else if (size == 1)
        socket->ends.reader->ended(socket->ends.owner, data[0], false);
    else
        err_record(&socket->failure, EPROTO, "a message on channel 255 must name one channel");
}

static void on_frame(wslay_event_context_ptr context, const struct wslay_event_on_frame_recv_start_arg *frame,
                     void *owner)
{
    (void)context;
    ((struct websocket *)owner)->in_control_frame = wslay_is_ctrl_frame(frame->opcode);
}

static void on_chunk(wslay_event_context_ptr context, const struct wslay_event_on_frame_recv_chunk_arg *chunk,
                     void *owner)
{
    (void)context;
    struct websocket *socket = owner;
    const uint8_t *data = chunk->data;
    size_t size = chunk->data_length;
    if (socket->in_control_frame || !size)
        return;
    if (!socket->stream_known && socket->form != WEBSOCKET_PLAIN) {
        socket->stream_known = true;
        socket->stream = *data++ - (socket->form == WEBSOCKET_BASE64 ? '0' : 0);
        size--;
        base64_decode_init(&socket->base64);
    }
    for (size_t part = 0; size; data += part, size -= part) {
        if (socket->piece_size == PIECE_MAX)
            pass_piece_on(socket);
        part = MIN(size, PIECE_MAX - socket->piece_size);
        memcpy(socket->piece + socket->piece_size, data, part);
        socket->piece_size += part;
    }
}

static void on_message_end(wslay_event_context_ptr context, const struct wslay_event_on_msg_recv_arg *message,
                           void *owner)
{
    (void)context;
    struct websocket *socket = owner;
    if (wslay_is_ctrl_frame(message->opcode))
        return;
    pass_piece_on(socket);
    if (socket->form == WEBSOCKET_BASE64 && !base64_decode_final(&socket->base64))
        err_record(&socket->failure, EPROTO, "a message is not base64");
    socket->stream_known = false;
}

static int websocket_feed(struct mux *mux, const uint8_t *data, size_t size, struct err *e)
{
    struct websocket *socket = (struct websocket *)mux;
    socket->unread = data;
    socket->unread_size = size;
    int result = 0;
    while (result == 0 && socket->unread_size && wslay_event_want_read(socket->context))
        result = wslay_event_recv(socket->context);
    if (socket->failure.code)
        wslay_event_queue_close(socket->context, WSLAY_CODE_PROTOCOL_ERROR, NULL, 0);
    wslay_event_send(socket->context);
    if (socket->failure.code)
        return err_set(e, socket->failure.code, "%s", socket->failure.text);
    if (wslay_event_get_close_received(socket->context))
        return err_set(e, ECONNRESET, "the client has left");
    if (result < 0 || !wslay_event_want_read(socket->context))
        return err_set(e, EPROTO, "a frame breaks WebSocket's rules");
    return 0;
}

static void send_message(struct websocket *socket, uint8_t opcode, const uint8_t *data, size_t size)
{
    wslay_event_queue_msg(socket->context, &(struct wslay_event_msg){opcode, data, size});
    wslay_event_send(socket->context);
}

/* Nothing is sent as an empty message. */
static void websocket_send(struct mux *mux, uint32_t stream, const void *data, size_t size)
{
    struct websocket *socket = (struct websocket *)mux;
    uint8_t message[1 + BASE64_ENCODE_RAW_LENGTH(PIECE_MAX)];
    size_t done = 0;
    do {
        const uint8_t *piece = (const uint8_t *)data + done;
        size_t part = MIN(size - done, PIECE_MAX);
        if (socket->form == WEBSOCKET_PLAIN) {
            send_message(socket, WSLAY_BINARY_FRAME, piece, part);
        } else if (socket->form == WEBSOCKET_BASE64) {
            message[0] = '0' + stream;
            base64_encode_raw((char *)message + 1, part, piece);
            send_message(socket, WSLAY_TEXT_FRAME, message, 1 + BASE64_ENCODE_RAW_LENGTH(part));
        } else {
            message[0] = stream;
            memcpy(message + 1, piece, part);
            send_message(socket, WSLAY_BINARY_FRAME, message, 1 + part);
        }
        done += part;
    } while (done < size);
}

static void websocket_ping(struct mux *mux)
{
    send_message((struct websocket *)mux, WSLAY_PING, NULL, 0);
}

static void websocket_end_all(struct mux *mux)
{
    struct websocket *socket = (struct websocket *)mux;
    wslay_event_queue_close(socket->context, WSLAY_CODE_NORMAL_CLOSURE, NULL, 0);
    wslay_event_send(socket->context);
}

static void websocket_free(struct mux *mux)
{
    wslay_event_context_free(((struct websocket *)mux)->context);
    free(mux);
}

struct mux *websocket_new(enum websocket_form form, struct mux_ends ends)
{
    static const struct wslay_event_callbacks callbacks = {.recv_callback = on_read,
                                                           .send_callback = on_write,
                                                           .on_frame_recv_start_callback = on_frame,
                                                           .on_frame_recv_chunk_callback = on_chunk,
                                                           .on_msg_recv_callback = on_message_end};
    struct websocket *socket = xcalloc(1, sizeof *socket);
    socket->mux = (struct mux){websocket_feed, websocket_send, websocket_ping, websocket_free,
                               .end_all = websocket_end_all};
    socket->ends = ends;
    socket->form = form;
    if (wslay_event_context_server_init(&socket->context, &callbacks, socket) < 0)
        abort(); /* only for want of memory */
    wslay_event_config_set_no_buffering(socket->context, true);
    return &socket->mux;
}
