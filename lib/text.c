#include "lib/text.h"

#include <ctype.h>

size_t text_character_length(const char *text)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < least[length] || point > 0x10ffff || surrogate ? 0 : length;
}

bool text_is_utf8(const char *text)
{
    for (size_t length = 0; *text; text += length)
        if ((length = text_character_length(text)) == 0)
            return false;
    return true;
}

char *text_make_printable(char *text)
{
    for (char *next = text; *next;) {
        size_t length = text_character_length(next);
        uint8_t first = (uint8_t)next[0];
        bool c1_control = length == 2 && first == 0xc2 && (uint8_t)next[1] < 0xa0;
        if (length == 0 || first < 0x20 || first == 0x7f || c1_control)
            *next++ = '?';
        else
            next += length;
    }
    return text;
}

void text_hex(const void *data, size_t size, char *out)
{
    static const char digits[] = "0123456789abcdef";
    const uint8_t *bytes = data;
    for (size_t i = 0; i < size; i++) {
        *out++ = digits[bytes[i] >> 4];
        *out++ = digits[bytes[i] & 15];
    }
    *out = '\0';
}

bool text_is_word(const char *text, size_t limit, const char *forbidden)
{
    size_t length = 0;
    while (isgraph((unsigned char)text[length]) && !strchr(forbidden, text[length]))
        length++;
    return !text[length] && length <= limit;
}

bool text_is_among(const char *text, char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (text_equal(texts[i], text))
            return true;
    return false;
}
