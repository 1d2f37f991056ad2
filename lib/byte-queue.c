#include "lib/byte-queue.h"

#include <string.h>

uint8_t *byte_queue_reserve(struct byte_queue *queue, size_t size)
{
    if (queue->size == 0)
        queue->start = 0;
    if (!queue->data || queue->start + queue->size + size > queue->capacity) {
        if (queue->data)
            memmove(queue->data, queue->data + queue->start, queue->size);
        queue->start = 0;
        /* Half is kept spare, so that moving stays rare. */
        queue->capacity = MAX(queue->capacity, 2 * (queue->size + size) + 1);
        queue->data = xreallocarray(queue->data, 1, queue->capacity);
    }
    return byte_queue_front(queue) + queue->size;
}

void byte_queue_drop(struct byte_queue *queue, size_t size)
{
    queue->start += size;
    queue->size -= size;
}

void byte_queue_add(struct byte_queue *queue, const void *data, size_t size)
{
    if (size == 0)
        return;
    memcpy(byte_queue_reserve(queue, size), data, size);
    queue->size += size;
}

void byte_queue_clear(struct byte_queue *queue)
{
    free(queue->data);
    *queue = (struct byte_queue){0};
}

int byte_queue_flush(struct byte_queue *queue, int fd)
{
    while (queue->size > 0) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, queue->data + queue->start, queue->size));
        if (count < 0)
            return errno == EAGAIN ? 0 : -1;
        if (count == 0)
            break;
        byte_queue_drop(queue, (size_t)count);
    }
    return 0;
}
