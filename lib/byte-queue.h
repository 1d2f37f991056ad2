/* Bytes that wait their turn. A queue starts zeroed. */
#pragma once

#include "lib/base.h"

struct byte_queue {
    char *data;
    size_t start, size, capacity;
};

static inline uint8_t *byte_queue_front(const struct byte_queue *queue)
{
    return (uint8_t *)queue->data + queue->start;
}

/* Returns the queue's end, with room for `size` more bytes. The caller adds what it wrote to `size`. */
never_null uint8_t *byte_queue_reserve(struct byte_queue *queue, size_t size);

void byte_queue_add(struct byte_queue *queue, const void *data, size_t size);
void byte_queue_drop(struct byte_queue *queue, size_t size); /* keeps the memory */
void byte_queue_clear(struct byte_queue *queue);             /* frees it */

/* Writes as much as `fd` takes. Fails with errno set; a full descriptor is no failure. */
int byte_queue_flush(struct byte_queue *queue, int fd);
