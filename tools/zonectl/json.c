#include "tools/zonectl/json.h"

#include <ctype.h>
#include <protobuf-c/protobuf-c.h>

#include "lib/text.h"
#include "tools/zonectl/format.h"
#include "tools/zonectl/output.h"

/* JSON holds only Unicode, so a byte that is not UTF-8 becomes U+FFFD. */
static json_t *text_json(const void *data, size_t size)
{
    static const char replacement[] = "\ufffd";
    scoped_free char *text = xcalloc(size + 1, 1), *valid = xcalloc(size + 1, strlen(replacement));
    if (size)
        memcpy(text, data, size);
    char *out = valid;
    for (size_t at = 0, length = 0; at < size; at += length ?: 1) {
        length = text_character_length(text + at);
        out = length ? mempcpy(out, text + at, length) : stpcpy(out, replacement);
    }
    return json_stringn(valid, out - valid);
}

static json_t *enum_json(const ProtobufCEnumDescriptor *type, int number)
{
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(type, number);
    if (!value)
        return json_integer(number);
    scoped_free char *name = xstrdup(value->name);
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return json_string(name);
}

static json_t *uint64_json(const char *name, uint64_t value)
{
    if (text_equal(name, "time") || text_equal(strrchr(name, '_') ?: "", "_at"))
        return value ? json_string(format_time(value).text) : json_null();
    return value <= INT64_MAX ? json_integer((json_int_t)value) : json_real((double)value);
}

static json_t *bytes_json(const char *name, ProtobufCBinaryData value)
{
    if (!text_equal(name, "call_filter"))
        return text_json(value.data, value.len);
    scoped_free char *digits = xcalloc(2 * value.len + 1, 1);
    text_hex(value.data, value.len, digits);
    return json_string(digits);
}

#define ITEM(type) (((type const *)items)[index])

static json_t *item_json(const ProtobufCFieldDescriptor *field, const void *items, size_t index)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_BOOL:
        return json_boolean(ITEM(protobuf_c_boolean));
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_SINT32:
        return json_integer(ITEM(int32_t));
    case PROTOBUF_C_TYPE_UINT32:
        return json_integer(ITEM(uint32_t));
    case PROTOBUF_C_TYPE_INT64:
        return json_integer(ITEM(int64_t));
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
        return uint64_json(field->name, ITEM(uint64_t));
    case PROTOBUF_C_TYPE_ENUM:
        return enum_json(field->descriptor, ITEM(int));
    case PROTOBUF_C_TYPE_STRING:
        return text_json(ITEM(char *), strlen(ITEM(char *)));
    case PROTOBUF_C_TYPE_BYTES:
        return bytes_json(field->name, ITEM(ProtobufCBinaryData));
    case PROTOBUF_C_TYPE_MESSAGE:
        return ITEM(void *) ? message_json(ITEM(void *)) : json_null();
    default:
        abort(); /* The API uses no other type. */
    }
}

static json_t *field_json(const ProtobufCFieldDescriptor *field, const char *message)
{
    const void *value = message + field->offset, *quantifier = message + field->quantifier_offset;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF && *(const uint32_t *)quantifier != field->id)
        return json_null();
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return item_json(field, value, 0);
    json_t *array = json_array();
    for (size_t i = 0; i < *(const size_t *)quantifier; i++)
        json_array_append_new(array, item_json(field, *(void *const *)value, i));
    return array;
}

json_t *message_json(const void *message)
{
    const ProtobufCMessageDescriptor *type = ((const ProtobufCMessage *)message)->descriptor;
    json_t *object = json_object();
    for (unsigned i = 0; i < type->n_fields; i++)
        json_object_set_new(object, type->fields[i].name, field_json(&type->fields[i], message));
    return object;
}

static void print_with(json_t *json, size_t flags)
{
    /* ASCII keeps C1 control characters from the terminal. */
    scoped_free char *text = json_dumps(json, flags | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    if (!text)
        abort();
    json_decref(json);
    say("%s\n", text);
}

void print_json(json_t *json)
{
    print_with(json, JSON_INDENT(2));
}

void print_json_line(json_t *json)
{
    print_with(json, JSON_COMPACT);
}
