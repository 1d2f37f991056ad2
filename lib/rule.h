/* One rule of a network policy, as users write it: [allow|deny] HOST[:PORT[-PORT]][/PROTOCOL]. */
#pragma once

#include <netinet/in.h>

#include "lib/base.h"

enum {
    RULES_MAX = 4096, /* in one list */
    HOST_NAME_LENGTH_MAX = 253,
    RULE_LENGTH_MAX = 300,
    PACKET_RATE_MAX = 100000000,
};

#define BANDWIDTH_LEAST UINT64_C(1000)
#define BANDWIDTH_MAX UINT64_C(1000000000000000)

enum rule_host { HOST_ANY, HOST_IPV4, HOST_IPV6, HOST_NAME };

struct rule {
    bool denies;
    enum rule_host host;
    struct in6_addr address; /* IPv4 is mapped, and its prefix counts those 96 bits */
    uint8_t prefix_length;
    char name[HOST_NAME_LENGTH_MAX + 1]; /* in lower case; may start with "*." */
    uint16_t first_port, last_port;      /* 0 for none */
    uint8_t protocol;                    /* 0 for any; IPPROTO_ICMP stands for both families' */
};

/* A failure quotes the rule. */
int rule_parse(const char *text, struct rule *rule, struct err *e);

/* Of a list of incoming or outgoing traffic, one rule in each text. */
int rules_check(char *const *texts, size_t count, bool incoming, struct err *e);

/* Appends copies of the rules in `text`, where commas or line ends part them. A text with none is an error.
 */
int rules_split(const char *text, char ***texts, size_t *count, struct err *e);

/* The one spelling by which flows name it. */
struct rule_text {
    char text[RULE_LENGTH_MAX + 1];
};
struct rule_text rule_format(const struct rule *rule);

/* `name` is in lower case, without a final dot. */
bool rule_matches_name(const struct rule *rule, const char *name);

/* Either family, into the form that rules have. */
bool address_parse(const char *text, struct in6_addr *address);
struct in6_addr address_of_ipv4(const void *four_bytes);
struct address_text {
    char text[INET6_ADDRSTRLEN];
};
struct address_text address_format(const struct in6_addr *address);

/* "tcp", "udp", "sctp", "icmp", or NULL. */
const char *protocol_name(uint8_t protocol);

/* Bits a second, as a Kubernetes quantity from 1k to 1P. */
int bandwidth_parse(const char *text, uint64_t *bits, struct err *e);
