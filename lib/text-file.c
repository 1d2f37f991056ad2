#include "lib/text-file.h"

#include "lib/file.h"
#include "lib/text.h"

static char *utf8_append(char *out, uint32_t point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(leads[more] | point >> (6 * more));
    while (more--)
        *out++ = (char)(0x80 | (point >> (6 * more) & 0x3f));
    return out;
}

static uint32_t unit_at(const uint8_t *bytes, bool big_endian)
{
    return (uint32_t)bytes[!big_endian] << 8 | bytes[big_endian];
}

/* By hand, because iconv loads its converters at run time, which a static program cannot. */
static char *utf16_decode(const uint8_t *bytes, size_t size)
{
    bool big_endian = bytes[0] == 0xfe;
    scoped_free char *text = xcalloc(size, 2);
    char *out = text;
    for (size_t at = 0; at + 1 < size; at += 2) {
        uint32_t point = unit_at(bytes + at, big_endian);
        uint32_t next = at + 3 < size ? unit_at(bytes + at + 2, big_endian) : 0;
        if ((point & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00) {
            point = 0x10000 + ((point & 0x3ff) << 10 | (next & 0x3ff));
            at += 2;
        } else if (point == 0 || (point & 0xf800) == 0xd800) {
            return NULL;
        }
        out = utf8_append(out, point);
    }
    return size % 2 ? NULL : pointer_take(text);
}

static char *normalise(char *text)
{
    char *out = text;
    for (const char *in = text_after(text, "\xef\xbb\xbf") ?: text; *in; in++)
        if (*in != '\r')
            *out++ = *in;
        else if (in[1] != '\n')
            *out++ = '\n';
    *out = '\0';
    return text;
}

char *text_file_read(const char *path, size_t limit, struct err *e)
{
    size_t size = 0;
    scoped_free char *data = file_read(AT_FDCWD, path, limit, &size, e);
    if (!data)
        return NULL;
    char *text = NULL;
    if (text_after(data, "\xff\xfe") || text_after(data, "\xfe\xff"))
        text = utf16_decode((uint8_t *)data, size);
    else if (strlen(data) == size)
        text = pointer_take(data);
    if (!text) {
        err_record(e, EINVAL, "%s is not text in UTF-8, or in UTF-16 with a byte-order mark", path);
        return NULL;
    }
    return normalise(text);
}
