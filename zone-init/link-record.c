#include "zone-init/link-record.h"

#include <arpa/inet.h>
#include <linux/fib_rules.h>
#include <stdio.h>
#include <string.h>

int record_family(const struct nlmsghdr *record)
{
    return ((const struct rtgenmsg *)NLMSG_DATA(record))->rtgen_family;
}

bool record_has_gateway(const struct nlmsghdr *record)
{
    return record->nlmsg_type == RTM_NEWROUTE &&
           (netlink_find(record, RTA_GATEWAY) || netlink_find(record, RTA_VIA) ||
            netlink_find(record, RTA_MULTIPATH));
}

static const struct in6_addr *link_local(const struct nlmsghdr *record, uint16_t attribute)
{
    const struct rtattr *found = record_family(record) == AF_INET6 ? netlink_find(record, attribute) : NULL;
    return found && IN6_IS_ADDR_LINKLOCAL(RTA_DATA(found)) ? RTA_DATA(found) : NULL;
}

static enum record_origin address_origin(const struct nlmsghdr *record)
{
    const struct ifaddrmsg *address = NLMSG_DATA(record);
    const struct in6_addr *local = link_local(record, IFA_ADDRESS);
    bool made_from_mac = local && local->s6_addr[11] == 0xff && local->s6_addr[12] == 0xfe;
    bool loopback = address->ifa_index == LOOPBACK_INDEX && address->ifa_scope == RT_SCOPE_HOST;
    return made_from_mac || loopback ? RECORD_LOCAL : RECORD_PLUGIN;
}

static enum record_origin route_origin(const struct nlmsghdr *record)
{
    const struct rtmsg *route = NLMSG_DATA(record);
    if (route->rtm_flags & RTM_F_CLONED)
        return RECORD_LOCAL;
    if (route->rtm_protocol != RTPROT_KERNEL)
        return RECORD_PLUGIN;
    bool local = route->rtm_table == RT_TABLE_LOCAL || netlink_u32(record, RTA_OIF, 0) == LOOPBACK_INDEX ||
                 link_local(record, RTA_DST);
    return local ? RECORD_LOCAL : RECORD_AUTOMATIC;
}

enum record_origin record_origin(const struct nlmsghdr *record)
{
    if (record_family(record) != AF_INET && record_family(record) != AF_INET6)
        return RECORD_LOCAL;
    if (record->nlmsg_type == RTM_NEWADDR)
        return address_origin(record);
    if (record->nlmsg_type == RTM_NEWROUTE)
        return route_origin(record);
    if (record->nlmsg_type == RTM_NEWNEIGH)
        return ((const struct ndmsg *)NLMSG_DATA(record))->ndm_state & NUD_PERMANENT ? RECORD_PLUGIN
                                                                                     : RECORD_LOCAL;
    const struct rtattr *maker = netlink_find(record, FRA_PROTOCOL);
    return maker && *(const uint8_t *)RTA_DATA(maker) == RTPROT_KERNEL ? RECORD_AUTOMATIC : RECORD_PLUGIN;
}

static void renumber(int *index, int from, int to)
{
    if (*index == from)
        *index = to;
}

/* CNI gave out the address, so there is no duplicate to look for, and it can be bound at once. */
static uint32_t address_flags(const struct nlmsghdr *record, uint32_t flags)
{
    flags &= ~(uint32_t)(IFA_F_TENTATIVE | IFA_F_DADFAILED | IFA_F_OPTIMISTIC);
    return record_family(record) == AF_INET6 ? flags | IFA_F_NODAD : flags;
}

static void adapt_address(struct nlmsghdr *record, int from, int to)
{
    struct ifaddrmsg *address = NLMSG_DATA(record);
    struct rtattr *flags = netlink_find(record, IFA_FLAGS);
    renumber((int *)&address->ifa_index, from, to);
    address->ifa_flags = address_flags(record, address->ifa_flags);
    if (flags)
        *(uint32_t *)RTA_DATA(flags) = address_flags(record, *(uint32_t *)RTA_DATA(flags));
}

static void adapt_route(struct nlmsghdr *record, int from, int to)
{
    struct rtattr *device = netlink_find(record, RTA_OIF), *hops = netlink_find(record, RTA_MULTIPATH);
    ((struct rtmsg *)NLMSG_DATA(record))->rtm_flags &= RTNH_F_ONLINK | RTM_F_CLONED;
    if (device)
        renumber(RTA_DATA(device), from, to);
    if (!hops)
        return;
    int left = RTA_PAYLOAD(hops);
    for (struct rtnexthop *hop = RTA_DATA(hops); left >= (int)sizeof *hop && RTNH_OK(hop, left);
         left -= RTNH_ALIGN(hop->rtnh_len), hop = RTNH_NEXT(hop)) {
        hop->rtnh_flags &= RTNH_F_ONLINK;
        renumber(&hop->rtnh_ifindex, from, to);
    }
}

void record_adapt(struct nlmsghdr *record, int from, int to)
{
    if (record->nlmsg_type == RTM_NEWADDR) {
        adapt_address(record, from, to);
    } else if (record->nlmsg_type == RTM_NEWROUTE) {
        adapt_route(record, from, to);
    } else if (record->nlmsg_type == RTM_NEWRULE) {
        ((struct fib_rule_hdr *)NLMSG_DATA(record))->flags &= FIB_RULE_INVERT;
    } else {
        struct ndmsg *neighbour = NLMSG_DATA(record);
        renumber(&neighbour->ndm_ifindex, from, to);
        neighbour->ndm_type = RTN_UNSPEC;
    }
}

static bool is_state(uint16_t type, uint16_t attribute)
{
    return (type == RTM_NEWADDR && (attribute == IFA_CACHEINFO || attribute == IFA_PROTO)) ||
           (type == RTM_NEWROUTE && (attribute == RTA_CACHEINFO || attribute == RTA_PAD)) ||
           (type == RTM_NEWRULE && attribute == FRA_PAD) ||
           (type == RTM_NEWNEIGH && (attribute == NDA_CACHEINFO || attribute == NDA_PROBES));
}

bool record_matches(const struct nlmsghdr *wanted, const struct nlmsghdr *actual)
{
    uint16_t type = wanted->nlmsg_type;
    size_t fixed = type == RTM_NEWADDR ? sizeof(struct ifaddrmsg) : sizeof(struct rtmsg);
    if (type != actual->nlmsg_type || memcmp(NLMSG_DATA(wanted), NLMSG_DATA(actual), fixed) != 0)
        return false;
    /* A priority of 0 is left out. */
    if (type == RTM_NEWRULE && netlink_u32(wanted, FRA_PRIORITY, 0) != netlink_u32(actual, FRA_PRIORITY, 0))
        return false;
    for (const struct rtattr *ours = NULL; (ours = netlink_next(wanted, ours));) {
        const struct rtattr *theirs = netlink_find(actual, ours->rta_type);
        if (!is_state(type, ours->rta_type) &&
            (!theirs || theirs->rta_len != ours->rta_len ||
             memcmp(RTA_DATA(ours), RTA_DATA(theirs), RTA_PAYLOAD(ours)) != 0))
            return false;
    }
    return true;
}

struct record_name record_name(const struct nlmsghdr *record)
{
    _Static_assert((int)IFA_ADDRESS == RTA_DST && (int)NDA_DST == RTA_DST, "one attribute names all three");
    const struct rtattr *subject = netlink_find(record, RTA_DST);
    char address[INET6_ADDRSTRLEN];
    inet_ntop(record_family(record), subject ? RTA_DATA(subject) : &in6addr_any, address, sizeof address);
    struct record_name name;
    if (record->nlmsg_type == RTM_NEWRULE)
        snprintf(name.text, sizeof name.text, "the routing rule %u", netlink_u32(record, FRA_PRIORITY, 0));
    else if (record->nlmsg_type == RTM_NEWROUTE)
        snprintf(name.text, sizeof name.text, "the route to %s/%u", address,
                 ((const struct rtmsg *)NLMSG_DATA(record))->rtm_dst_len);
    else
        snprintf(name.text, sizeof name.text, "the %s %s",
                 record->nlmsg_type == RTM_NEWADDR ? "address" : "neighbour", address);
    return name;
}
