#include "network/probes/grpc.h"

#include <string.h>

enum { TYPE_OFFSET = 3, FLAGS_OFFSET = 4 };
enum { DATA = 0, HEADERS = 1, SETTINGS = 4 };
enum { END_STREAM = 1, ACK = 1, END_HEADERS = 4 };

/* Not compressed, of two bytes, and with SERVING in its first field. */
static const uint8_t serving[GRPC_SERVING_SIZE] = {0, 0, 0, 0, 2, 0x08, 1};

void grpc_read(struct grpc_reader *reader, const uint8_t *bytes, size_t size)
{
    const uint8_t *head = reader->head;
    for (size_t i = 0; i < size; i++) {
        if (reader->head_size < GRPC_HEAD_SIZE) {
            reader->head[reader->head_size++] = bytes[i];
            reader->left = (size_t)head[0] << 16 | (size_t)head[1] << 8 | head[2];
        } else {
            reader->left--;
            if (head[TYPE_OFFSET] == DATA && reader->message_size < GRPC_SERVING_SIZE)
                reader->message[reader->message_size++] = bytes[i];
        }
        if (reader->head_size == GRPC_HEAD_SIZE && !reader->left) {
            reader->head_size = 0;
            reader->has_greeted = true;
            reader->has_ended |= head[TYPE_OFFSET] <= HEADERS && head[FLAGS_OFFSET] & END_STREAM;
        }
    }
}

bool grpc_says_serving(const struct grpc_reader *server)
{
    return memcmp(server->message, serving, sizeof serving) == 0;
}

static void add_frame(struct byte_queue *reply, uint8_t type, uint8_t flags, const void *payload,
                      uint8_t size)
{
    const uint8_t head[GRPC_HEAD_SIZE] = {0, 0, size, type, flags, 0, 0, 0, type != SETTINGS};
    byte_queue_add(reply, head, sizeof head);
    byte_queue_add(reply, payload, size);
}

void grpc_greet(struct byte_queue *reply)
{
    add_frame(reply, SETTINGS, 0, "", 0);
    add_frame(reply, SETTINGS, ACK, "", 0);
}

void grpc_say_serving(struct byte_queue *reply)
{
    /* In HPACK, `:status: 200` is entry 8, and the name `content-type` is entry 31. */
    static const char headers[] = "\x88\x0f\x10\x10"
                                  "application/grpc";
    static const char trailers[] = "\x00\x0b"
                                   "grpc-status\x01"
                                   "0";
    add_frame(reply, HEADERS, END_HEADERS, headers, sizeof headers - 1);
    add_frame(reply, DATA, 0, serving, sizeof serving);
    add_frame(reply, HEADERS, END_HEADERS | END_STREAM, trailers, sizeof trailers - 1);
}
