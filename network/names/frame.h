/* A frame that the filter has diverted, with the header by which a packet socket keeps its offloads. */
#pragma once

#include <linux/virtio_net.h>
#include <netinet/in.h>

#include "lib/byte-queue.h"

enum { FRAME_MAX = 66 * 1024 };

struct frame {
    struct {
        struct virtio_net_hdr offloads;
        uint8_t bytes[FRAME_MAX];
    } wire;
    size_t size; /* of `bytes` */

    /* From frame_parse. */
    struct in6_addr source, destination;
    uint16_t source_port, destination_port;
    uint8_t protocol, tcp_flags;
    uint32_t sequence, acknowledged;
    size_t transport, payload, payload_size;
};

/* Fails unless it is UDP or TCP. Of a first fragment, the payload is the part that it has. */
bool frame_parse(struct frame *frame);

/* Makes the frame end after this much payload, with all sums right. TCP's flags become a reset. With `turned`
 * it goes back to its sender. */
void frame_cut(struct frame *frame, size_t payload_size, bool turned);

/* Makes a TCP frame an answer to its sender. */
enum { FRAME_ANSWER_MAX = 1024 };
void frame_answer(struct frame *frame, uint8_t flags, uint32_t sequence, uint32_t acknowledged,
                  const struct byte_queue *payload);
