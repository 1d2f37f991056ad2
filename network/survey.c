#include "network/survey.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/if_arp.h>

#include "lib/message.h"
#include "lib/netlink.h"
#include "lib/text.h"
#include "network/namespace.h"

static int check_interfaces(int fd, const struct nlmsghdr *ours, struct err *e)
{
    if (((const struct ifinfomsg *)NLMSG_DATA(ours))->ifi_type != ARPHRD_ETHER)
        return err_set(e, EOPNOTSUPP, "the CNI plugins made an " CNI_INTERFACE " that is not Ethernet");
    scoped(netlink_list_free) struct netlink_list links = {0};
    if (netlink_dump(fd, RTM_GETLINK, &links, e) < 0)
        return -1;
    /* A tunnel's module puts an interface in every namespace, which stays down. */
    for (size_t i = 0; i < links.count; i++) {
        const struct nlmsghdr *link = netlink_message(links.items[i]);
        const struct ifinfomsg *info = NLMSG_DATA(link);
        if (info->ifi_flags & IFF_UP && info->ifi_index != LOOPBACK_INDEX &&
            info->ifi_index != netlink_link_index(ours))
            return err_set(e, EOPNOTSUPP,
                           "the CNI plugins made a second interface, %s, and a zone has only one",
                           (const char *)RTA_DATA(netlink_find(link, IFLA_IFNAME)));
    }
    return 0;
}

static void list_addresses(Hedge__Net__Added *added, int family)
{
    const Hedge__Net__Link *link = added->link;
    for (size_t i = 0; i < link->n_records; i++) {
        const struct nlmsghdr *record = netlink_message(link->records[i]);
        const struct ifaddrmsg *address = NLMSG_DATA(record);
        if (record->nlmsg_type != RTM_NEWADDR || address->ifa_family != family ||
            (int)address->ifa_index != netlink_link_index(netlink_message(link->link)) ||
            (family == AF_INET6 && address->ifa_scope == RT_SCOPE_LINK))
            continue;
        /* With a peer, IFA_ADDRESS is the peer's. */
        const struct rtattr *own = netlink_find(record, IFA_LOCAL) ?: netlink_find(record, IFA_ADDRESS);
        char text[INET6_ADDRSTRLEN];
        added->addresses = xreallocarray(added->addresses, added->n_addresses + 1, sizeof *added->addresses);
        added->addresses[added->n_addresses++] = xstrdup(inet_ntop(family, RTA_DATA(own), text, sizeof text));
    }
}

static int survey(int fd, Hedge__Net__Added *added, struct err *e)
{
    static const uint16_t dumps[] = {RTM_GETADDR, RTM_GETROUTE, RTM_GETRULE, RTM_GETNEIGH};
    struct nlmsghdr *interface = netlink_get_link(fd, CNI_INTERFACE, e);
    if (!interface)
        return e->code == ENODEV ? err_set(e, ENODEV, "the CNI plugins made no " CNI_INTERFACE) : -1;
    added->link->link = (ProtobufCBinaryData){interface->nlmsg_len, (uint8_t *)interface};
    if (check_interfaces(fd, interface, e) < 0)
        return -1;
    scoped(netlink_list_free) struct netlink_list records = {0};
    for (size_t i = 0; i < COUNT_OF(dumps); i++)
        if (netlink_dump(fd, dumps[i], &records, e) < 0)
            return -1;
    added->link->records = records.items, added->link->n_records = records.count;
    records = (struct netlink_list){0};
    list_addresses(added, AF_INET);
    list_addresses(added, AF_INET6);
    return added->n_addresses
               ? 0
               : err_set(e, EADDRNOTAVAIL, "the CNI plugins gave " CNI_INTERFACE " no address");
}

Hedge__Net__Added *survey_namespace(const char *zone, struct err *e)
{
    Hedge__Net__Added empty = HEDGE__NET__ADDED__INIT;
    empty.link = &(Hedge__Net__Link)HEDGE__NET__LINK__INIT;
    scoped_message Hedge__Net__Added *added = message_copy(&empty);
    scoped(namespace_leave) int previous = namespace_enter(zone, e);
    scoped_fd int fd = previous < 0 ? -1 : netlink_open(e);
    return fd < 0 || survey(fd, added, e) < 0 ? NULL : pointer_take(added);
}
