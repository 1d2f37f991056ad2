#pragma once

#include <openssl/ssl.h>

/* Copies between TLS and zoned's socket, until one of them has ended and the other has had all. */
void relay_run(SSL *tls);
