/* What a zone without a network can dial: NAME:PORT[=HOST:PORT|=unix:/PATH]. */
#pragma once

#include "lib/rule.h"

enum { ENDPOINTS_MAX = 16, ENDPOINT_PATH_MAX = 107 };

struct endpoint {
    char name[HOST_NAME_LENGTH_MAX + 1]; /* in lower case */
    uint16_t port;
    char path[ENDPOINT_PATH_MAX + 1]; /* or "" */
    struct rule target;               /* without a path: one host and one port */
};

/* A failure quotes the endpoint. */
int endpoint_parse(const char *text, struct endpoint *endpoint, struct err *e);

/* Where the zone's endpoints are on its loopback, counted from 0: 127.0.1.1 and on. */
static inline struct in_addr endpoint_address(size_t index)
{
    return (struct in_addr){htonl(0x7f000101 + (uint32_t)index)};
}
