#include "network/kept-address.h"

#include <net/if.h>
#include <netinet/ether.h>
#include <netpacket/packet.h>

#include "lib/message.h"
#include "lib/netlink.h"
#include "lib/patterns.h"
#include "lib/rule.h"
#include "lib/text.h"
#include "lib/units.h"
#include "network/configuration.h"
#include "network/namespace.h"

enum { ANNOUNCEMENTS = 3, ADDRESSES_MAX = 8 };

static const char *network_name(const json_t *plugins)
{
    return configuration_text(json_array_get(plugins, 0), "name");
}

Hedge__V1__KeptAddress *kept_address_describe(const struct settings *settings, const json_t *plugins,
                                              const json_t *result, const Hedge__Net__Filter *filter)
{
    const json_t *chosen = json_object_get(result, "ips");
    if (!patterns_match(settings->migration.shared_networks, network_name(plugins)) ||
        !json_array_size(chosen) || filter->mac.len != ETH_ALEN)
        return NULL;
    char *addresses[ADDRESSES_MAX];
    scoped_free char *mac = netlink_format_mac(filter->mac.data);
    Hedge__V1__KeptAddress kept = HEDGE__V1__KEPT_ADDRESS__INIT;
    kept.network = (char *)network_name(plugins), kept.mac = mac, kept.addresses = addresses;
    kept.gateways = filter->gateways, kept.n_gateways = filter->n_gateways;
    for (; kept.n_addresses < MIN(json_array_size(chosen), ADDRESSES_MAX); kept.n_addresses++)
        addresses[kept.n_addresses] =
            (char *)configuration_text(json_array_get(chosen, kept.n_addresses), "address");
    return message_copy(&kept);
}

static int read_address(const char *text, struct in6_addr *address, uint64_t *prefix, struct err *e)
{
    const char *slash = strchrnul(text, '/');
    scoped_free char *bare = xstrndup(text, (size_t)(slash - text));
    if (!*slash || !address_parse(bare, address) ||
        number_parse(slash + 1, 0, IN6_IS_ADDR_V4MAPPED(address) ? 32 : 128, prefix, e) < 0)
        return err_set(e, EINVAL, "\"%.60s\" is not an address with a prefix length", text);
    return 0;
}

int kept_address_read_mac(const Hedge__V1__KeptAddress *kept, uint8_t mac[6], struct err *e)
{
    struct ether_addr parsed;
    if (!ether_aton_r(kept->mac, &parsed))
        return err_set(e, EINVAL, "\"%.60s\" is not a MAC address", kept->mac);
    memcpy(mac, &parsed, ETH_ALEN);
    return 0;
}

int kept_address_check(const struct settings *settings, const json_t *plugins,
                       const Hedge__V1__KeptAddress *kept, struct err *e)
{
    if (!text_equal(network_name(plugins), kept->network))
        return err_set(e, ENOTSUP,
                       "the zone is on the shared network %.60s, and this node's network is %.60s",
                       kept->network, network_name(plugins));
    if (!patterns_match(settings->migration.shared_networks, kept->network))
        return err_set(e, ENOTSUP, "the network %.60s is not among this node's migration.shared_networks",
                       kept->network);
    for (size_t i = 0; i < kept->n_addresses; i++)
        if (read_address(kept->addresses[i], &(struct in6_addr){0}, &(uint64_t){0}, e) < 0)
            return -1;
    return kept->n_addresses ? kept_address_read_mac(kept, (uint8_t[ETH_ALEN]){0}, e)
                             : err_set(e, EINVAL, "the zone brings no address");
}

void kept_address_add_to_result(const Hedge__V1__KeptAddress *kept, json_t *result)
{
    json_t *list = json_array();
    for (size_t i = 0; i < kept->n_addresses; i++)
        json_array_append_new(list, json_pack("{ssss}", "address", kept->addresses[i], "version",
                                              strchr(kept->addresses[i], ':') ? "6" : "4"));
    json_object_set_new(result, "ips", list);
}

Hedge__Net__Added *kept_address_as_added(const Hedge__V1__KeptAddress *kept)
{
    Hedge__Net__Added *added = message_copy(&(Hedge__Net__Added)HEDGE__NET__ADDED__INIT);
    added->addresses = xcalloc(kept->n_addresses, sizeof *added->addresses);
    for (int is_ipv6 = 0; is_ipv6 <= 1; is_ipv6++)
        for (size_t i = 0; i < kept->n_addresses; i++)
            if ((strchr(kept->addresses[i], ':') != NULL) == is_ipv6)
                added->addresses[added->n_addresses++] =
                    xstrndup(kept->addresses[i], strcspn(kept->addresses[i], "/"));
    return added;
}

/* The namespace answers for it while the zone sleeps. */
static int add_address(int fd, int index, const char *text, struct err *e)
{
    struct in6_addr address;
    uint64_t prefix = 0;
    if (read_address(text, &address, &prefix, e) < 0)
        return -1;
    size_t skipped = IN6_IS_ADDR_V4MAPPED(&address) ? sizeof address - sizeof(struct in_addr) : 0;
    struct ifaddrmsg fixed = {skipped ? AF_INET : AF_INET6, (uint8_t)prefix, IFA_F_NODAD, RT_SCOPE_UNIVERSE,
                              (uint32_t)index};
    struct netlink_request request;
    netlink_begin(&request, RTM_NEWADDR, &fixed, sizeof fixed);
    netlink_put(&request, IFA_LOCAL, address.s6_addr + skipped, sizeof address - skipped);
    return netlink_change(fd, &request.header, NLM_F_CREATE | NLM_F_REPLACE, e) < 0
               ? err_wrap(e, "add %s", text)
               : 0;
}

/* Neighbours still know the right MAC address, so any frame from it will do. Nobody answers a reverse ARP. */
static int announce(int index, const uint8_t mac[ETH_ALEN], struct err *e)
{
    struct {
        struct ether_header header;
        struct ether_arp body;
    } frame = {{{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, .ether_type = htons(ETHERTYPE_REVARP)},
               {.ea_hdr = {htons(ARPHRD_ETHER), htons(ETHERTYPE_IP), ETH_ALEN, sizeof(struct in_addr),
                           htons(ARPOP_RREQUEST)}}};
    memcpy(frame.header.ether_shost, mac, ETH_ALEN);
    memcpy(frame.body.arp_sha, mac, ETH_ALEN);
    memcpy(frame.body.arp_tha, mac, ETH_ALEN);
    struct sockaddr_ll interface = {AF_PACKET, .sll_ifindex = index};
    scoped_fd int fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    for (int i = 0; i < ANNOUNCEMENTS; i++)
        if (fd < 0 ||
            sendto(fd, &frame, sizeof frame, 0, (struct sockaddr *)&interface, sizeof interface) < 0)
            return err_sys(e, "announce the zone's address");
    return 0;
}

int kept_address_raise_link(const char *zone, struct err *e)
{
    scoped(namespace_leave) int previous = namespace_enter(zone, e);
    scoped_fd int fd = previous < 0 ? -1 : netlink_open(e);
    struct netlink_request request;
    netlink_begin_link(&request, (int)if_nametoindex(CNI_INTERFACE), IFF_UP);
    return fd < 0 || netlink_change(fd, &request.header, 0, e) < 0 ? err_wrap(e, "bring up " CNI_INTERFACE)
                                                                   : 0;
}

int kept_address_take_up(const char *zone, const Hedge__V1__KeptAddress *kept, struct err *e)
{
    uint8_t mac[ETH_ALEN];
    scoped(namespace_leave) int previous = namespace_enter(zone, e);
    scoped_fd int fd = previous < 0 ? -1 : netlink_open(e);
    if (fd < 0 || kept_address_read_mac(kept, mac, e) < 0)
        return -1;
    int index = (int)if_nametoindex(CNI_INTERFACE);
    struct netlink_request request;
    netlink_begin_link(&request, index, IFF_UP);
    netlink_put(&request, IFLA_ADDRESS, mac, sizeof mac);
    if (netlink_change(fd, &request.header, 0, e) < 0)
        return err_wrap(e, "give " CNI_INTERFACE " the zone's MAC address");
    if (announce(index, mac, e) < 0)
        return -1;
    for (size_t i = 0; i < kept->n_addresses; i++)
        if (add_address(fd, index, kept->addresses[i], e) < 0)
            return -1;
    return 0;
}
