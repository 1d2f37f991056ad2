/* TCP sockets on 127.0.0.1, non-blocking and closed on exec. These fail with errno set. */
#pragma once

#include <stdint.h>

/* The connection may still be under way, and then fails at its first use. */
int loopback_connect(uint16_t port);
int loopback_listen(uint16_t port);
