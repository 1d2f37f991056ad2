/* Memory for messages that are put together to be sent, and that may point into others. It goes all at once.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "lib/base.h"

/* Starts zeroed. */
struct pool {
    void **blocks;
    size_t count;
};

void pool_free(struct pool *pool);
#define scoped_pool scoped(pool_free) struct pool

/* Takes over a block from malloc. */
never_null void *pool_keep(struct pool *pool, void *block);

never_null void *pool_message(struct pool *pool, const ProtobufCMessageDescriptor *type);
#define cri_new(pool, type) pool_message(pool, &runtime__v1__##type##__descriptor)
#define hedge_new(pool, type) pool_message(pool, &hedge__v1__##type##__descriptor)

/* Adds to a repeated field that was empty at first. */
#define pool_append(pool, message, field, item) \
    ((message)->field = pool_grow(pool, (message)->field, (message)->n_##field, sizeof *(message)->field), \
     (message)->field[(message)->n_##field++] = (item))
never_null void *pool_grow(struct pool *pool, void *array, size_t count, size_t size);

/* Shares a repeated field. Maps of strings differ only in their entries' type names, not on the wire. */
#define share(to, from, field) ((to)->n_##field = (from)->n_##field, (to)->field = (void *)(from)->field)
