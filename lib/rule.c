#include "lib/rule.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>

#include "lib/text.h"
#include "lib/units.h"

#define BLANK " \t\r\n"
#define DIGITS "0123456789"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
enum { MAPPED_BITS = 96, ADDRESS_BITS = 128, LABEL_LENGTH_MAX = 63 };

struct in6_addr address_of_ipv4(const void *four_bytes)
{
    struct in6_addr address = {.s6_addr = {[10] = 0xff, 0xff}};
    memcpy(&address.s6_addr32[3], four_bytes, sizeof(struct in_addr));
    return address;
}

bool address_parse(const char *text, struct in6_addr *address)
{
    struct in_addr four;
    if (inet_pton(AF_INET, text, &four) != 1)
        return inet_pton(AF_INET6, text, address) == 1 && !IN6_IS_ADDR_V4MAPPED(address);
    *address = address_of_ipv4(&four);
    return true;
}

struct address_text address_format(const struct in6_addr *address)
{
    struct address_text out;
    if (IN6_IS_ADDR_V4MAPPED(address))
        inet_ntop(AF_INET, &address->s6_addr32[3], out.text, sizeof out.text);
    else
        inet_ntop(AF_INET6, address, out.text, sizeof out.text);
    return out;
}

const char *protocol_name(uint8_t protocol)
{
    static const char *const names[UINT8_MAX + 1] = {[IPPROTO_TCP] = "tcp",
                                                     [IPPROTO_UDP] = "udp",
                                                     [IPPROTO_SCTP] = "sctp",
                                                     [IPPROTO_ICMP] = "icmp",
                                                     [IPPROTO_ICMPV6] = "icmp"};
    return names[protocol];
}

static int take_protocol(char *target, struct rule *rule, struct err *e)
{
    char *slash = strrchr(target, '/');
    if (!slash || !isalpha((unsigned char)slash[1]))
        return 0;
    *slash = '\0';
    for (rule->protocol = 1; rule->protocol < UINT8_MAX; rule->protocol++)
        if (text_equal(slash + 1, protocol_name(rule->protocol) ?: ""))
            return 0;
    return err_set(e, EINVAL, "its protocol is not tcp, udp, sctp or icmp");
}

static int parse_ports(char *text, struct rule *rule, struct err *e)
{
    char *dash = strchr(text, '-');
    if (dash)
        *dash = '\0';
    uint64_t first = 0, last = 0;
    if (number_parse(text, 1, UINT16_MAX, &first, e) < 0 ||
        number_parse(dash ? dash + 1 : text, first, UINT16_MAX, &last, e) < 0)
        return err_set(e, EINVAL, "its port is neither from 1 to 65535, nor a rising range of such");
    rule->first_port = (uint16_t)first, rule->last_port = (uint16_t)last;
    return rule->protocol == IPPROTO_ICMP ? err_set(e, EINVAL, "icmp has no ports") : 0;
}

static int parse_range(char *host, struct rule *rule, struct err *e)
{
    char *slash = strchr(host, '/');
    if (slash)
        *slash = '\0';
    if (!address_parse(host, &rule->address))
        return err_set(e, EINVAL, "\"%s\" is not an IP address", host);
    rule->host = IN6_IS_ADDR_V4MAPPED(&rule->address) ? HOST_IPV4 : HOST_IPV6;
    unsigned skipped = rule->host == HOST_IPV4 ? MAPPED_BITS : 0;
    uint64_t length = ADDRESS_BITS - skipped;
    if (slash && number_parse(slash + 1, 0, length, &length, e) < 0)
        return err_set(e, EINVAL, "its prefix length is not from 0 to %u", ADDRESS_BITS - skipped);
    rule->prefix_length = (uint8_t)(length + skipped);
    struct in6_addr start = rule->address;
    for (unsigned bit = rule->prefix_length; bit < ADDRESS_BITS; bit++)
        start.s6_addr[bit / 8] &= (uint8_t) ~(0x80 >> bit % 8);
    if (!IN6_ARE_ADDR_EQUAL(&start, &rule->address))
        return err_set(e, EINVAL, "its range starts at %s", address_format(&start).text);
    return 0;
}

static int parse_name(char *host, struct rule *rule, struct err *e)
{
    /* Else "deny all" would deny only the host of that name. */
    if (!strchr(host, '.'))
        return err_set(e, EINVAL, "\"%s\" is not *, an address, or a host's full name", host);
    if (host[strlen(host) - 1] == '.')
        host[strlen(host) - 1] = '\0';
    if (strlen(host) > HOST_NAME_LENGTH_MAX)
        return err_set(e, EINVAL, "its name is over the limit of %d characters", HOST_NAME_LENGTH_MAX);
    for (const char *label = text_after(host, "*.") ?: host;; label++) {
        size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyz-_" DIGITS);
        if (length == 0 || length > LABEL_LENGTH_MAX || (label[length] && label[length] != '.'))
            return err_set(e, EINVAL, "\"%s\" is not a name such as example.org or *.example.org", host);
        if (!*(label += length))
            break;
    }
    const char *last = strrchr(host, '.') ? strrchr(host, '.') + 1 : host;
    if (!last[strspn(last, DIGITS "-")])
        return err_set(e, EINVAL, "\"%s\" is neither a name nor a range such as 10.0.0.0/24", host);
    rule->host = HOST_NAME;
    snprintf(rule->name, sizeof rule->name, "%s", host);
    if (rule->denies && (rule->first_port || rule->protocol))
        return err_set(e, EINVAL, "a name is denied by blocking queries for it, so without port or protocol");
    return 0;
}

static int parse_target(char *host, struct rule *rule, struct err *e)
{
    if (take_protocol(host, rule, e) < 0)
        return -1;
    char *ports = strchr(host, ':') == strrchr(host, ':') ? strchr(host, ':') : NULL;
    if (*host == '[') {
        char *end = strchr(++host, ']');
        if (!end || (end[1] && end[1] != ':'))
            return err_set(e, EINVAL, "it is not of the form [fd00::/8]:443");
        *end = '\0';
        ports = end[1] ? end + 1 : NULL;
    }
    if (ports)
        *ports++ = '\0';
    if (ports && parse_ports(ports, rule, e) < 0)
        return -1;
    if (text_equal(host, "*"))
        return 0;
    bool numeric = strpbrk(host, ":/") || !host[strspn(host, DIGITS ".")];
    return numeric ? parse_range(host, rule, e) : parse_name(host, rule, e);
}

static int parse_words(const char *text, struct rule *rule, struct err *e)
{
    char copy[RULE_LENGTH_MAX + 1], *rest = NULL;
    if (strlen(text) > RULE_LENGTH_MAX)
        return err_set(e, E2BIG, "it is over the limit of %d characters", RULE_LENGTH_MAX);
    for (size_t i = 0; (copy[i] = (char)tolower((unsigned char)text[i]));)
        i++;
    char *word = strtok_r(copy, BLANK, &rest);
    rule->denies = word && text_equal(word, "deny");
    if (word && (rule->denies || text_equal(word, "allow")))
        word = strtok_r(NULL, BLANK, &rest);
    if (!word || strtok_r(NULL, BLANK, &rest) || strstr(word, "//"))
        return err_set(e, EINVAL, "it is not of the form [allow|deny] HOST[:PORT[-PORT]][/PROTOCOL]");
    return parse_target(word, rule, e);
}

static int blame(const char *text, struct err *e)
{
    err_prepend(e, "the rule \"%.*s\"", RULE_LENGTH_MAX, text);
    text_make_printable(e->text);
    return -1;
}

int rule_parse(const char *text, struct rule *rule, struct err *e)
{
    *rule = (struct rule){0};
    return parse_words(text, rule, e) < 0 ? blame(text, e) : 0;
}

int rules_check(char *const *texts, size_t count, bool incoming, struct err *e)
{
    if (count > RULES_MAX)
        return err_set(e, E2BIG, "%zu rules are over the limit of %d", count, RULES_MAX);
    for (size_t i = 0; i < count; i++) {
        struct rule rule;
        if (rule_parse(texts[i], &rule, e) < 0)
            return -1;
        if (incoming && rule.host == HOST_NAME) {
            err_record(e, EOPNOTSUPP, "a caller has no name, since names are learnt from the zone's queries");
            return blame(texts[i], e);
        }
    }
    return 0;
}

int rules_split(const char *text, char ***texts, size_t *count, struct err *e)
{
    size_t before = *count;
    for (text = text_after(text, BYTE_ORDER_MARK) ?: text; *(text += strspn(text, BLANK ","));) {
        size_t length = strcspn(text, ",\r\n"), kept = length;
        while (strchr(BLANK, text[kept - 1]))
            kept--;
        *texts = xreallocarray(*texts, *count + 1, sizeof **texts);
        (*texts)[(*count)++] = xstrndup(text, kept);
        text += length;
    }
    return *count > before ? 0 : err_set(e, EINVAL, "it has no rule; write \"allow *\" or \"deny *\"");
}

struct rule_text rule_format(const struct rule *rule)
{
    char length[8] = "", ports[16] = "";
    if (rule->host != HOST_ANY && rule->host != HOST_NAME && rule->prefix_length < ADDRESS_BITS)
        snprintf(length, sizeof length, "/%d", rule->prefix_length - (rule->host == HOST_IPV4) * MAPPED_BITS);
    if (rule->first_port < rule->last_port)
        snprintf(ports, sizeof ports, ":%u-%u", rule->first_port, rule->last_port);
    else if (rule->first_port)
        snprintf(ports, sizeof ports, ":%u", rule->first_port);
    struct address_text address = address_format(&rule->address);
    const char *host = rule->host == HOST_ANY ? "*" : rule->host == HOST_NAME ? rule->name : address.text;
    bool bracketed = rule->host == HOST_IPV6 && *ports;
    bool one_label = rule->host == HOST_NAME && !strchr(host, '.');
    struct rule_text out;
    snprintf(out.text, sizeof out.text, "%s %s%s%s%s%s%s%s", rule->denies ? "deny" : "allow",
             bracketed ? "[" : "", host, one_label ? "." : length, bracketed ? "]" : "", ports,
             rule->protocol ? "/" : "", rule->protocol ? protocol_name(rule->protocol) : "");
    return out;
}

bool rule_matches_name(const struct rule *rule, const char *name)
{
    if (rule->host != HOST_NAME || rule->name[0] != '*')
        return rule->host == HOST_NAME && text_equal(rule->name, name);
    size_t length = strlen(name), ending = strlen(rule->name + 1);
    return length > ending && text_equal(name + length - ending, rule->name + 1);
}

int bandwidth_parse(const char *text, uint64_t *bits, struct err *e)
{
    static const char prefixes[] = "kMGTP", binary_prefixes[] = "KMGTP";
    char *suffix = NULL;
    double value = strtod(text, &suffix);
    if (*suffix) {
        bool binary = text_equal(suffix + 1, "i");
        const char *first = binary ? binary_prefixes : prefixes, *prefix = strchr(first, *suffix);
        if (!prefix || (!binary && suffix[1]))
            value = 0;
        for (ptrdiff_t steps = prefix ? prefix - first + 1 : 0; steps > 0; steps--)
            value *= binary ? 1024 : 1000;
    }
    if (!(value >= (double)BANDWIDTH_LEAST && value <= (double)BANDWIDTH_MAX))
        return err_set(e, EINVAL, "\"%.60s\" is not a quantity from 1k to 1P", text);
    *bits = (uint64_t)value;
    return 0;
}
