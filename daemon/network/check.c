#include <arpa/inet.h>

#include "daemon/network/network.h"
#include "lib/endpoint.h"
#include "lib/text.h"
#include "lib/units.h"
#include "lib/zone-limits.h"

enum { DNS_ENTRIES_MAX = 32, DNS_WORD_MAX = 255, CNI_ARGS_MAX = 64, CNI_ARG_MAX = 1024 };
#define NETWORK_SIZE_MAX (512 * KIB)

static bool is_address(const char *text)
{
    struct in6_addr address;
    return inet_pton(AF_INET, text, &address) == 1 || inet_pton(AF_INET6, text, &address) == 1;
}

static int check_port(const Hedge__V1__PortMapping *port, struct err *e)
{
    if (!text_equal(port->protocol, "tcp") && !text_equal(port->protocol, "udp") &&
        !text_equal(port->protocol, "sctp"))
        return err_set(e, EINVAL, "the protocol \"%.20s\" is not tcp, udp or sctp", port->protocol);
    if (MIN(port->node_port, port->zone_port) == 0 || MAX(port->node_port, port->zone_port) > UINT16_MAX)
        return err_set(e, EINVAL, "the ports %u:%u are not both from 1 to 65535", port->node_port,
                       port->zone_port);
    if (*port->node_address && !is_address(port->node_address))
        return err_set(e, EINVAL, "\"%.60s\", for port %u, is not an IP address", port->node_address,
                       port->node_port);
    return 0;
}

static int check_words(const char *what, char *const *words, size_t count, struct err *e)
{
    if (count > DNS_ENTRIES_MAX)
        return err_set(e, E2BIG, "%zu DNS %ss are over the limit of %d", count, what, DNS_ENTRIES_MAX);
    for (size_t i = 0; i < count; i++)
        if (!*words[i] || !text_is_word(words[i], DNS_WORD_MAX, ""))
            return err_set(e, EINVAL, "the DNS %s \"%.60s\" is not one word of at most %d ASCII characters",
                           what, words[i], DNS_WORD_MAX);
    return 0;
}

static int check_dns(const Hedge__V1__Dns *dns, struct err *e)
{
    if (check_words("server", dns->servers, dns->n_servers, e) < 0 ||
        check_words("search domain", dns->searches, dns->n_searches, e) < 0 ||
        check_words("option", dns->options, dns->n_options, e) < 0)
        return -1;
    for (size_t i = 0; i < dns->n_servers; i++) {
        scoped_free char *address = xstrndup(dns->servers[i], strcspn(dns->servers[i], "%"));
        if (!is_address(address))
            return err_set(e, EINVAL, "the DNS server \"%.60s\" is not an IP address", dns->servers[i]);
    }
    return 0;
}

static int check_plugin_input(const Hedge__V1__Network *network, struct err *e)
{
    if (network->n_cni_args > CNI_ARGS_MAX)
        return err_set(e, E2BIG, "%zu CNI arguments are over the limit of %d", network->n_cni_args,
                       CNI_ARGS_MAX);
    for (size_t i = 0; i < network->n_cni_args; i++) {
        const Hedge__V1__Pair *arg = network->cni_args[i];
        if (!*arg->name || !text_is_word(arg->name, CNI_ARG_MAX, ";=") ||
            !text_is_word(arg->value, CNI_ARG_MAX, ";="))
            return err_set(e, EINVAL,
                           "the CNI argument \"%.60s\" needs a name and a value of at most %d ASCII "
                           "characters, without spaces, ; or =",
                           arg->name, CNI_ARG_MAX);
    }
    for (size_t i = 0; i < network->n_annotations; i++)
        if (!text_is_utf8(network->annotations[i]->name) || !text_is_utf8(network->annotations[i]->value))
            return err_set(e, EINVAL, "the annotation \"%.60s\" is not UTF-8", network->annotations[i]->name);
    return 0;
}

static int check_policy(const Hedge__V1__Policy *policy, struct err *e)
{
    const uint64_t rates[] = {policy->egress_bits_per_second, policy->ingress_bits_per_second};
    for (size_t i = 0; i < COUNT_OF(rates); i++)
        if (rates[i] && (rates[i] < BANDWIDTH_LEAST || rates[i] > BANDWIDTH_MAX))
            return err_set(e, EINVAL, "a bandwidth of %ju bits a second is not from 1k to 1P",
                           (uintmax_t)rates[i]);
    if (policy->packets_per_second > PACKET_RATE_MAX)
        return err_set(e, EINVAL, "the packet rate is over the limit of %d", PACKET_RATE_MAX);
    if (rules_check(policy->egress, policy->n_egress, false, e) < 0)
        return err_wrap(e, "egress");
    return rules_check(policy->ingress, policy->n_ingress, true, e) < 0 ? err_wrap(e, "ingress") : 0;
}

int network_check(const Hedge__V1__Network *network, struct err *e)
{
    if (!network)
        return 0;
    if (protobuf_c_message_get_packed_size(&network->base) > NETWORK_SIZE_MAX)
        return err_set(e, E2BIG, "the network's settings, rules and annotations are over the limit of %s",
                       size_format(NETWORK_SIZE_MAX).text);
    if (network->n_ports > PORTS_MAX)
        return err_set(e, E2BIG, "%zu published ports are over the limit of %d", network->n_ports, PORTS_MAX);
    for (size_t i = 0; i < network->n_ports; i++)
        if (check_port(network->ports[i], e) < 0)
            return -1;
    if (network->policy && check_policy(network->policy, e) < 0)
        return -1;
    return network->dns && check_dns(network->dns, e) < 0 ? -1 : check_plugin_input(network, e);
}

int network_check_dialling(const Hedge__V1__Dialling *dialling, struct err *e)
{
    if (!dialling)
        return 0;
    if (dialling->n_endpoints == 0 || dialling->n_endpoints > ENDPOINTS_MAX)
        return err_set(e, EINVAL, "a zone can dial from 1 to %d endpoints, not %zu", ENDPOINTS_MAX,
                       dialling->n_endpoints);
    if (protobuf_c_message_get_packed_size(&dialling->base) > NETWORK_SIZE_MAX)
        return err_set(e, E2BIG, "the endpoints and rules are over the limit of %s",
                       size_format(NETWORK_SIZE_MAX).text);
    scoped_free struct endpoint *endpoints = xcalloc(dialling->n_endpoints, sizeof *endpoints);
    for (size_t i = 0; i < dialling->n_endpoints; i++) {
        if (endpoint_parse(dialling->endpoints[i], &endpoints[i], e) < 0)
            return -1;
        scoped_free char *real = realpath(endpoints[i].path, NULL);
        if (real && !text_equal(real, endpoints[i].path))
            return err_set(e, EINVAL, "the socket of the endpoint %s has to be given by its real path, %s",
                           endpoints[i].name, real);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (text_equal(endpoints[earlier].name, endpoints[i].name))
                return err_set(e, EINVAL, "two endpoints have the name %s", endpoints[i].name);
    }
    const Hedge__V1__Policy *policy = dialling->policy;
    if (policy && (policy->n_ingress || policy->egress_bits_per_second || policy->ingress_bits_per_second ||
                   policy->packets_per_second))
        return err_set(e, EINVAL,
                       "a zone that dials can have neither ingress rules nor limits of bandwidth or packets");
    return policy ? check_policy(policy, e) : 0;
}
