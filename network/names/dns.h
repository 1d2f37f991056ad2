/* As much of DNS as the name filter needs. Every message is untrusted. */
#pragma once

#include "lib/rule.h"

enum { DNS_HEADER = 12, DNS_ALIASES_MAX = 16, DNS_ADDRESSES_MAX = 256, DNS_RECORDS_MAX = 512 };
enum dns_code { DNS_SERVER_FAILURE = 2, DNS_NO_SUCH_NAME = 3 };

/* In lower case, without a final dot. A byte that no host name has, such as a dot within a label, is '?'. */
struct dns_name {
    char text[HOST_NAME_LENGTH_MAX + 1];
};

struct dns_question {
    uint16_t id;
    bool is_answer;
    struct dns_name name;
    size_t end; /* its offset in the message */
};

/* Fails unless the message is a standard query with one question and at most EDNS's record, or an answer with
 * one question. */
bool dns_read_question(const uint8_t *message, size_t size, struct dns_question *question);

/* The names that the question leads to, and the addresses of the last. */
struct dns_answer {
    struct dns_name aliases[DNS_ALIASES_MAX];
    struct dns_address {
        struct in6_addr address;
        uint32_t ttl; /* the least on the way to it */
    } addresses[DNS_ADDRESSES_MAX];
    size_t alias_count, address_count;
};

/* A message that is cut short gives what it holds. */
void dns_read_answer(const uint8_t *message, size_t size, const struct dns_question *question,
                     struct dns_answer *answer);

/* Turns a query or an answer into a refusal of `question->end` bytes. */
void dns_refuse(uint8_t *message, enum dns_code code);

static inline uint16_t read_be16(const uint8_t *bytes)
{
    return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

static inline uint32_t read_be32(const uint8_t *bytes)
{
    return (uint32_t)read_be16(bytes) << 16 | read_be16(bytes + 2);
}
