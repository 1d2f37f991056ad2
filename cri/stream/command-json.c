#include "cri/stream/command-json.h"

#include <jansson.h>

#include "lib/text.h"

/* Clients are used to Go, which takes a name in any case, and a missing number as 0. */
static bool read_dimension(json_t *size, const char *wanted, uint32_t *number)
{
    const char *name = NULL;
    json_t *value = NULL;
    *number = 0;
    json_object_foreach (size, name, value) {
        if (strcasecmp(name, wanted) != 0)
            continue;
        if (!json_is_integer(value) || json_integer_value(value) < 0 ||
            json_integer_value(value) > UINT16_MAX)
            return false;
        *number = (uint32_t)json_integer_value(value);
    }
    return json_is_object(size);
}

int resize_read(struct resize_reader *reader, const uint8_t *data, size_t size, struct err *e)
{
    int changed = 0;
    for (size_t i = 0; i < size; i++) {
        if (reader->used == sizeof reader->text)
            return err_set(e, EMSGSIZE, "a terminal size is over the limit of %zu bytes",
                           sizeof reader->text);
        reader->text[reader->used++] = (char)data[i];
        if (data[i] != '}')
            continue;
        json_auto_t *object = json_loadb(reader->text, reader->used, 0, NULL);
        reader->used = 0;
        if (!read_dimension(object, "Height", &reader->rows) ||
            !read_dimension(object, "Width", &reader->columns))
            return err_set(e, EINVAL, "a terminal size is not of the form {\"Width\":80,\"Height\":24}");
        changed = 1;
    }
    return changed;
}

char *status_text(const char *failure, uint32_t code, bool plain)
{
    if (!failure && !code)
        return xstrdup(plain ? "" : "{\"metadata\":{},\"status\":\"Success\"}");
    code = MIN(code, UINT8_MAX);
    scoped_free char *message = failure ? text_make_printable(xstrdup(failure))
                                        : xasprintf("command terminated with exit code %u", code);
    if (plain)
        return pointer_take(message);
    json_auto_t *status = json_pack("{s:{}, s:s, s:s}", "metadata", "status", "Failure", "message", message);
    if (!failure) {
        json_object_set_new(status, "reason", json_string("NonZeroExitCode"));
        json_object_set_new(status, "details",
                            json_pack("{s:[{s:s, s:o}]}", "causes", "reason", "ExitCode", "message",
                                      json_sprintf("%u", code)));
    }
    char *text = json_dumps(status, JSON_COMPACT);
    if (!text)
        abort(); /* only for want of memory */
    return text;
}
