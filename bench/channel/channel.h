/* A channel between the root zone, which asks, and a guest, which answers. */
#pragma once

#include "lib/base.h"

enum { MESSAGE_MAX = 64 * 1024 };

/* Every request begins with this. */
struct order {
    uint32_t size; /* of the request */
    uint32_t replies, reply_size;
};

/* Each round sends `requests`, of which only the last is answered, and waits for the replies. */
struct trial {
    uint32_t rounds, requests;
    struct order order;
};

struct channel {
    const char *name;
    int (*serve)(struct err *e); /* returns only if it fails */
    int (*connect)(uint32_t domain, struct err *e);
    int (*run)(const struct trial *trial, struct err *e);
};

extern const struct channel idm_channel, vchan_channel;
