/* Both ends of an HTTPS probe. Neither checks or proves a name, as kubelet does not. */
#pragma once

#include <openssl/types.h>

#include "lib/byte-queue.h"

#define TLS_HELLO "\x16\x03"

/* A server without a socket, or NULL. */
SSL *tls_accept(void);

/* Takes what came from the wire, and adds what that decrypts to. Returns false once the session has ended. */
bool tls_hear(SSL *tls, const uint8_t *bytes, size_t size, struct byte_queue *plain);

/* Replaces `reply` with all that is due on the wire, itself included. */
void tls_say(SSL *tls, struct byte_queue *reply);

void tls_free(SSL *tls);

/* Blocks. Returns how much of the answer's beginning it got. */
size_t tls_ask(int socket, const uint8_t *request, size_t request_size, uint8_t *answer, size_t answer_size);
