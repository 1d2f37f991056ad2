/* As much of HTTP/2 as a health check needs. nghttp2 would have to be a party to the connection. */
#pragma once

#include "lib/byte-queue.h"

#define GRPC_PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
enum { GRPC_HEAD_SIZE = 9, GRPC_SERVING_SIZE = 7 };

/* Follows one direction. It starts as zeros, after the preface if there is one. */
struct grpc_reader {
    uint8_t head[GRPC_HEAD_SIZE], message[GRPC_SERVING_SIZE];
    size_t head_size, message_size, left; /* of the frame's payload */
    bool has_greeted, has_ended;          /* its first frame is whole; a stream's last */
};

void grpc_read(struct grpc_reader *reader, const uint8_t *bytes, size_t size);
bool grpc_says_serving(const struct grpc_reader *server);

/* What a healthy server says once its client has greeted, and once that has ended its first call. */
void grpc_greet(struct byte_queue *reply);
void grpc_say_serving(struct byte_queue *reply);
