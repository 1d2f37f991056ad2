#include "lib/message.h"

#include <string.h>

void message_free(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}

void message_pointer_free(void *variable)
{
    message_free(*(void **)variable);
}

ProtobufCBinaryData message_pack(const void *message)
{
    uint8_t *data = xreallocarray(NULL, 1, protobuf_c_message_get_packed_size(message));
    return (ProtobufCBinaryData){.len = protobuf_c_message_pack(message, data), .data = data};
}

void *message_copy(const void *message)
{
    ProtobufCBinaryData packed = message_pack(message);
    const ProtobufCMessageDescriptor *type = ((const ProtobufCMessage *)message)->descriptor;
    void *copy = protobuf_c_message_unpack(type, NULL, packed.len, packed.data);
    free(packed.data);
    if (!copy)
        abort();
    return copy;
}

ProtobufCBinaryData message_bytes(const char *text)
{
    return (ProtobufCBinaryData){.len = strlen(text), .data = (uint8_t *)text};
}

void message_set_text(char **field, const char *text)
{
    char *old = *field;
    *field = xstrdup(text);
    if (old != protobuf_c_empty_string)
        free(old);
}

bool message_equal(const void *a, const void *b)
{
    ProtobufCBinaryData first = message_pack(a), second = message_pack(b);
    bool is_same = first.len == second.len && memcmp(first.data, second.data, first.len) == 0;
    free(first.data), free(second.data);
    return is_same;
}
