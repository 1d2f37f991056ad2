#include "network/filter/describe.h"

#include <net/ethernet.h>

#include "lib/message.h"
#include "lib/netlink.h"
#include "lib/rule.h"
#include "lib/text.h"
#include "lib/zone-network.h"
#include "network/bpf/layout.h"
#include "network/kept-address.h"
#include "network/namespace.h"

enum { GATEWAYS_MAX = 16 };

static size_t length_of(char *const *list)
{
    size_t count = 0;
    while (list[count])
        count++;
    return count;
}

Hedge__Net__NodeRules *describe_node(const struct settings *settings)
{
    Hedge__V1__Policy policy = HEDGE__V1__POLICY__INIT;
    policy.n_egress = length_of(policy.egress = settings->network.egress);
    policy.n_ingress = length_of(policy.ingress = settings->network.ingress);
    policy.egress_bits_per_second = bandwidth_of(settings->network.egress_bandwidth);
    policy.ingress_bits_per_second = bandwidth_of(settings->network.ingress_bandwidth);
    policy.packets_per_second = (uint32_t)settings->network.packet_rate;
    Hedge__Net__NodeRules node = HEDGE__NET__NODE_RULES__INIT;
    node.policy = &policy;
    node.n_access = length_of(node.access = settings->network.node_access);
    node.n_resolvers = length_of(node.resolvers = settings->network.resolvers);
    node.denials_per_minute = (uint32_t)settings->quarantine.denials_per_minute;
    node.alarms_at_forgery = settings->quarantine.on_forgery;
    return message_copy(&node);
}

Hedge__Net__Rules *describe_rules(const Hedge__V1__Policy *policy, bool quarantined)
{
    Hedge__V1__Policy none = HEDGE__V1__POLICY__INIT;
    Hedge__Net__Rules rules = HEDGE__NET__RULES__INIT;
    rules.policy = policy ? (Hedge__V1__Policy *)policy : &none;
    rules.quarantined = quarantined;
    return message_copy(&rules);
}

static void add_address(char ***list, size_t *count, const struct in6_addr *address)
{
    struct address_text text = address_format(address);
    for (size_t i = 0; i < *count; i++)
        if (text_equal((*list)[i], text.text))
            return;
    *list = xreallocarray(*list, *count + 1, sizeof **list);
    (*list)[(*count)++] = xstrdup(text.text);
}

static void add_attribute(char ***list, size_t *count, const struct rtattr *attribute)
{
    struct in6_addr address = address_of_ipv4(RTA_DATA(attribute));
    if (RTA_PAYLOAD(attribute) == sizeof address)
        memcpy(&address, RTA_DATA(attribute), sizeof address);
    add_address(list, count, &address);
}

/* The zone's kernel makes this one by itself. */
static struct in6_addr link_local_address(const uint8_t mac[ETH_ALEN])
{
    return (struct in6_addr){
        .s6_addr = {0xfe, 0x80, [8] = mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]}};
}

static void describe_link(Hedge__Net__Filter *filter, const Hedge__Net__Link *link)
{
    const struct nlmsghdr *interface = netlink_message(link->link);
    const uint8_t *mac = RTA_DATA(netlink_find(interface, IFLA_ADDRESS));
    filter->mac = (ProtobufCBinaryData){ETH_ALEN, xmemdup(mac, ETH_ALEN)};
    for (size_t i = 0; i < link->n_records; i++) {
        const struct nlmsghdr *record = netlink_message(link->records[i]);
        const struct ifaddrmsg *address = NLMSG_DATA(record);
        if (record->nlmsg_type == RTM_NEWADDR && (int)address->ifa_index == netlink_link_index(interface))
            add_attribute(&filter->addresses, &filter->n_addresses,
                          netlink_find(record, IFA_LOCAL) ?: netlink_find(record, IFA_ADDRESS));
        const struct rtattr *gateway =
            record->nlmsg_type == RTM_NEWROUTE ? netlink_find(record, RTA_GATEWAY) : NULL;
        if (gateway && filter->n_gateways < GATEWAYS_MAX)
            add_attribute(&filter->gateways, &filter->n_gateways, gateway);
    }
}

static void add_texts(char ***list, size_t *count, char *const *texts, size_t text_count)
{
    struct in6_addr address;
    for (size_t i = 0; i < text_count; i++)
        if (address_parse(texts[i], &address))
            add_address(list, count, &address);
}

static int describe_addresses(Hedge__Net__Filter *filter, const Hedge__V1__KeptAddress *kept,
                              const Hedge__Net__Added *added, struct err *e)
{
    if (kept) {
        filter->mac = (ProtobufCBinaryData){ETH_ALEN, xcalloc(1, ETH_ALEN)};
        add_texts(&filter->addresses, &filter->n_addresses, added->addresses, added->n_addresses);
        add_texts(&filter->gateways, &filter->n_gateways, kept->gateways,
                  MIN(kept->n_gateways, GATEWAYS_MAX));
        if (kept_address_read_mac(kept, filter->mac.data, e) < 0)
            return -1;
    } else {
        describe_link(filter, added->link);
    }
    struct in6_addr own = link_local_address(filter->mac.data);
    add_address(&filter->addresses, &filter->n_addresses, &own);
    if (filter->n_addresses > OWN_ADDRESSES_MAX)
        return err_set(e, E2BIG, "the CNI plugins gave " CNI_INTERFACE " more than %d addresses",
                       OWN_ADDRESSES_MAX - 1);
    return 0;
}

static int find_node_namespace(Hedge__Net__Filter *filter, struct err *e)
{
    scoped(namespace_leave) int node = namespace_enter(filter->zone, e);
    scoped_fd int fd = node < 0 ? -1 : netlink_open(e);
    int id = fd < 0 ? -1 : netlink_name_namespace(fd, node, e);
    filter->node_namespace = (uint32_t)id;
    return id < 0 ? -1 : 0;
}

Hedge__Net__Filter *describe_filter(const struct settings *settings, const Hedge__Net__Request *request,
                                    const Hedge__Net__Added *added, struct err *e)
{
    const char *pod = cni_argument(request->add, "K8S_POD_NAME");
    scoped_free char *full_name =
        pod ? xasprintf("%s/%s", cni_argument(request->add, "K8S_POD_NAMESPACE") ?: "", pod) : xstrdup("");
    Hedge__Net__Filter start = HEDGE__NET__FILTER__INIT;
    start.zone = request->zone, start.name = request->name, start.pod = full_name;
    scoped_message Hedge__Net__Filter *filter = message_copy(&start);
    filter->rules = describe_rules(request->add->policy, false);
    filter->node = describe_node(settings);
    add_texts(&filter->resolvers, &filter->n_resolvers, request->resolvers, request->n_resolvers);
    return describe_addresses(filter, request->kept, added, e) < 0 || find_node_namespace(filter, e) < 0
               ? NULL
               : pointer_take(filter);
}
