#include "cri/pool.h"

#include <string.h>

/* An array has room up to the next power of two. */
static bool is_full(size_t count)
{
    return (count & (count - 1)) == 0;
}

void pool_free(struct pool *pool)
{
    while (pool->count)
        free(pool->blocks[--pool->count]);
    free(pointer_take(pool->blocks));
}

void *pool_keep(struct pool *pool, void *block)
{
    if (is_full(pool->count))
        pool->blocks = xreallocarray(pool->blocks, MAX(2 * pool->count, 1), sizeof(void *));
    return pool->blocks[pool->count++] = block;
}

void *pool_message(struct pool *pool, const ProtobufCMessageDescriptor *type)
{
    void *message = pool_keep(pool, xreallocarray(NULL, 1, type->sizeof_message));
    protobuf_c_message_init(type, message);
    return message;
}

void *pool_grow(struct pool *pool, void *array, size_t count, size_t size)
{
    if (!is_full(count))
        return array;
    void *grown = pool_keep(pool, xreallocarray(NULL, MAX(2 * count, 1), size));
    return count ? memcpy(grown, array, count * size) : grown;
}
