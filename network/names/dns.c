#include "network/names/dns.h"

#include <ctype.h>

#include "lib/text.h"

enum { AT_FLAGS = 2, AT_CODE = 3, AT_QUESTIONS = 4, AT_ANSWERS = 6, AT_ADDITIONALS = 10 };
enum { IS_ANSWER = 0x80, OPERATION = 0x78, WANTS_RECURSION = 1, HAS_RECURSION = 0x80, CODE = 0x0f };
enum { TYPE_A = 1, TYPE_CNAME = 5, TYPE_AAAA = 28, CLASS_INTERNET = 1 };
enum { POINTER = 0xc0, JUMPS_MAX = 64, QUESTION_FIXED = 4, RECORD_FIXED = 10 };

/* Returns the offset past the name, or 0. */
static size_t read_name(const uint8_t *message, size_t size, size_t at, int jumps_left, struct dns_name *name)
{
    size_t length = 0, end = 0;
    while (at < size && message[at]) {
        size_t label = message[at];
        if ((label & POINTER) == POINTER) {
            if (at + 2 > size || jumps_left-- == 0)
                return 0;
            end = end ?: at + 2;
            at = read_be16(message + at) & 0x3fff;
            continue;
        }
        if (label & POINTER || at + 1 + label > size || length + !!length + label > HOST_NAME_LENGTH_MAX)
            return 0;
        if (length)
            name->text[length++] = '.';
        for (at++; label--; at++) {
            bool is_plain =
                message[at] < 0x80 && (isalnum(message[at]) || message[at] == '-' || message[at] == '_');
            name->text[length++] = (char)(is_plain ? tolower(message[at]) : '?');
        }
    }
    name->text[length] = '\0';
    return at < size ? end ?: at + 1 : 0;
}

bool dns_read_question(const uint8_t *message, size_t size, struct dns_question *question)
{
    if (size < DNS_HEADER || message[AT_FLAGS] & OPERATION || read_be16(message + AT_QUESTIONS) != 1)
        return false;
    question->id = read_be16(message);
    question->is_answer = message[AT_FLAGS] & IS_ANSWER;
    if (!question->is_answer && (read_be32(message + AT_ANSWERS) || read_be16(message + AT_ADDITIONALS) > 1))
        return false;
    size_t end = read_name(message, size, DNS_HEADER, 0, &question->name);
    question->end = end + QUESTION_FIXED;
    return end && question->end <= size;
}

struct record {
    struct dns_name owner;
    uint16_t type;
    uint32_t ttl;
    size_t data, size;
};

struct cursor {
    const uint8_t *message;
    size_t size, at, left;
};

static bool next_record(struct cursor *cursor, struct record *record)
{
    size_t at =
        cursor->left ? read_name(cursor->message, cursor->size, cursor->at, JUMPS_MAX, &record->owner) : 0;
    if (!at || at + RECORD_FIXED > cursor->size)
        return false;
    const uint8_t *fixed = cursor->message + at;
    record->type = read_be16(fixed + 2) == CLASS_INTERNET ? read_be16(fixed) : 0;
    record->ttl = read_be32(fixed + 4) > INT32_MAX ? 0 : read_be32(fixed + 4); /* RFC 2181 */
    record->data = at + RECORD_FIXED, record->size = read_be16(fixed + 8);
    cursor->at = record->data + record->size, cursor->left--;
    return cursor->at <= cursor->size;
}

static bool follow_alias(struct cursor cursor, const struct dns_name *name, struct dns_name *alias,
                         uint32_t *ttl)
{
    for (struct record record; next_record(&cursor, &record);) {
        if (record.type != TYPE_CNAME || !text_equal(record.owner.text, name->text))
            continue;
        *ttl = MIN(*ttl, record.ttl);
        return read_name(cursor.message, cursor.size, record.data, JUMPS_MAX, alias) != 0;
    }
    return false;
}

void dns_read_answer(const uint8_t *message, size_t size, const struct dns_question *question,
                     struct dns_answer *answer)
{
    struct cursor cursor = {message, size, question->end,
                            MIN(read_be16(message + AT_ANSWERS), DNS_RECORDS_MAX)};
    const struct dns_name *name = &question->name;
    uint32_t ttl = UINT32_MAX;
    answer->alias_count = answer->address_count = 0;
    if (message[AT_CODE] & CODE)
        return;
    while (answer->alias_count < DNS_ALIASES_MAX &&
           follow_alias(cursor, name, &answer->aliases[answer->alias_count], &ttl))
        name = &answer->aliases[answer->alias_count++];
    for (struct record record; answer->address_count < DNS_ADDRESSES_MAX && next_record(&cursor, &record);) {
        struct dns_address found = {.ttl = MIN(ttl, record.ttl)};
        if (record.type == TYPE_A && record.size == sizeof(struct in_addr))
            found.address = address_of_ipv4(message + record.data);
        else if (record.type == TYPE_AAAA && record.size == sizeof found.address)
            memcpy(&found.address, message + record.data, record.size);
        else
            continue;
        if (text_equal(record.owner.text, name->text))
            answer->addresses[answer->address_count++] = found;
    }
}

void dns_refuse(uint8_t *message, enum dns_code code)
{
    message[AT_FLAGS] = IS_ANSWER | (message[AT_FLAGS] & WANTS_RECURSION);
    message[AT_CODE] = HAS_RECURSION | code;
    memset(message + AT_ANSWERS, 0, DNS_HEADER - AT_ANSWERS);
}
