/* Where a TCP server listens: 127.0.0.1:9779, or [::]:9779. */
#pragma once

#include <netinet/in.h>

#include "lib/base.h"

union listen_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

int listen_address_parse(const char *text, union listen_address *address, struct err *e);
