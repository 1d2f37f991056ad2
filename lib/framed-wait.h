/* A framed connection (lib/framed.h) for a thread that may block. Both fail with ETIMEDOUT. */
#pragma once

#include "lib/framed.h"

int framed_send_wait(struct framed *f, const void *message, int timeout_ms, struct err *e);

/* Returns a message to free, or NULL. */
void *framed_receive_wait(struct framed *f, const ProtobufCMessageDescriptor *type, int timeout_ms,
                          struct err *e);
