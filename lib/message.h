/* Conveniences for protobuf-c messages. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "lib/base.h"

/* For a pointer to a message that was unpacked or copied. */
#define scoped_message scoped(message_pointer_free)

void message_free(void *message);
void message_pointer_free(void *variable);

/* Both results belong to the caller. */
ProtobufCBinaryData message_pack(const void *message);
never_null void *message_copy(const void *message);

bool message_equal(const void *a, const void *b);

/* A view of `text` for a bytes field. */
ProtobufCBinaryData message_bytes(const char *text);

/* Replaces a string field of a message that was unpacked or copied. */
void message_set_text(char **field, const char *text);
