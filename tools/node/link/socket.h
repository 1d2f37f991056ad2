/* Stream sockets, all non-blocking and closed on exec. These fail with errno set. */
#pragma once

#include <stdint.h>

int node_unix_connect(const char *path);
int node_unix_listen(const char *path);

/* On 127.0.0.1. The connection may still be under way, and then fails at its first use. */
int node_tcp_connect(uint16_t port);
int node_tcp_listen(uint16_t port);

int node_accept(int listener);
