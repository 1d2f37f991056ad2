#include "zone-init/link.h"

#include <linux/fib_rules.h>
#include <net/if.h>
#include <string.h>

#include <linux/if.h>

#include "lib/file.h"
#include "lib/message.h"
#include "zone-init/link-record.h"

#define INTERFACE "eth0"
#define COPIED_FLAGS (IFF_NOARP | IFF_PROMISC | IFF_ALLMULTI)
enum { INTERFACE_WAIT_MS = 60000 };

struct copy {
    int fd, index;
    struct netlink_list wanted; /* adapted */
};

static Hedge__Net__Link *remembered;
static bool is_replacement; /* of an earlier one */

static bool is_whole(ProtobufCBinaryData item)
{
    return item.len >= NLMSG_SPACE(sizeof(struct ifinfomsg)) && netlink_message(item)->nlmsg_len == item.len;
}

static bool agree(const struct nlmsghdr *a, const struct nlmsghdr *b, uint16_t attribute)
{
    const struct rtattr *ours = netlink_find(a, attribute), *theirs = netlink_find(b, attribute);
    return ours && theirs && ours->rta_len == theirs->rta_len && memcmp(ours, theirs, ours->rta_len) == 0;
}

/* A restored zone is on another network. Going down takes its routes and neighbours away. */
static int forget_network(const struct copy *copy, struct err *e)
{
    /* Until its driver has met the new back end, it takes no change. */
    scoped_free struct nlmsghdr *connected =
        netlink_await_link(INTERFACE, IFF_LOWER_UP, INTERFACE_WAIT_MS, -1, e);
    if (!connected)
        return -1;
    struct netlink_request down;
    netlink_begin_link(&down, copy->index, IFF_UP);
    ((struct ifinfomsg *)NLMSG_DATA(&down.header))->ifi_flags = 0;
    scoped(netlink_list_free) struct netlink_list addresses = {0};
    if (netlink_change(copy->fd, &down.header, 0, e) < 0 ||
        netlink_dump(copy->fd, RTM_GETADDR, &addresses, e) < 0)
        return -1;
    for (size_t i = 0; i < addresses.count; i++) {
        struct nlmsghdr *address = netlink_message(addresses.items[i]);
        address->nlmsg_type = RTM_DELADDR;
        if ((int)((const struct ifaddrmsg *)NLMSG_DATA(address))->ifa_index == copy->index &&
            netlink_change(copy->fd, address, 0, e) < 0 && e->code != EADDRNOTAVAIL)
            return -1;
    }
    return 0;
}

static int bring_up(struct copy *copy, const struct nlmsghdr *wanted, struct err *e)
{
    static const uint16_t copied[] = {IFLA_ADDRESS, IFLA_MTU};
    scoped_free struct nlmsghdr *before = netlink_await_link(INTERFACE, 0, INTERFACE_WAIT_MS, -1, e);
    if (!before)
        return err_wrap(e, "wait for " INTERFACE " (does the kernel have xen-netfront?)");
    copy->index = netlink_link_index(before);
    bool is_up = ((const struct ifinfomsg *)NLMSG_DATA(before))->ifi_flags & IFF_UP;
    if (is_replacement && is_up && forget_network(copy, e) < 0)
        return err_wrap(e, "take the old network off " INTERFACE);
    struct err ignored; /* the kernel may have no IPv6 */
    file_write_text(AT_FDCWD, "/proc/sys/net/ipv6/conf/" INTERFACE "/accept_dad", "0", &ignored);

    struct netlink_request loopback, request;
    netlink_begin_link(&loopback, LOOPBACK_INDEX, IFF_UP);
    unsigned flags = ((const struct ifinfomsg *)NLMSG_DATA(wanted))->ifi_flags;
    netlink_begin_link(&request, copy->index, IFF_UP | (flags & COPIED_FLAGS));
    for (size_t i = 0; i < COUNT_OF(copied); i++) {
        const struct rtattr *value = netlink_find(wanted, copied[i]);
        /* An interface that is up refuses even the address that it has. */
        if (value && !agree(wanted, before, copied[i]))
            netlink_put(&request, copied[i], RTA_DATA(value), RTA_PAYLOAD(value));
    }
    if (netlink_change(copy->fd, &loopback.header, 0, e) < 0 ||
        netlink_change(copy->fd, &request.header, 0, e) < 0)
        return err_wrap(e, "set the MAC address and MTU of " INTERFACE);

    scoped_free struct nlmsghdr *after = netlink_await_link(INTERFACE, IFF_RUNNING, INTERFACE_WAIT_MS, -1, e);
    if (!after)
        return err_wrap(e, "wait for the carrier of " INTERFACE);
    for (size_t i = 0; i < COUNT_OF(copied); i++)
        if (!agree(wanted, after, copied[i]))
            return err_set(e, EIO, INTERFACE " did not take its MAC address and MTU");
    return 0;
}

static int read_back(const struct copy *copy, uint16_t type, struct netlink_list *actual, struct err *e)
{
    if (netlink_dump(copy->fd, type - RTM_NEWLINK + RTM_GETLINK, actual, e) < 0)
        return e->code == EOPNOTSUPP ? 0 : -1; /* a kernel without rules */
    for (size_t i = 0; i < actual->count; i++)
        record_adapt(netlink_message(actual->items[i]), copy->index, copy->index);
    return 0;
}

static int add(const struct copy *copy, const struct nlmsghdr *record, struct err *e)
{
    /* With room for a rule's priority, which the kernel leaves out if it is 0 and makes up if it is left out.
     */
    scoped_free struct nlmsghdr *request = xcalloc(1, record->nlmsg_len + RTA_SPACE(sizeof(uint32_t)));
    memcpy(request, record, record->nlmsg_len);
    uint16_t type = record->nlmsg_type;
    if (type == RTM_NEWRULE && !netlink_find(record, FRA_PRIORITY)) {
        struct rtattr priority = {RTA_LENGTH(sizeof(uint32_t)), FRA_PRIORITY};
        memcpy((char *)request + request->nlmsg_len, &priority, sizeof priority);
        request->nlmsg_len += priority.rta_len;
    }
    uint16_t how = type == RTM_NEWROUTE ? NLM_F_APPEND : type == RTM_NEWRULE ? NLM_F_EXCL : NLM_F_REPLACE;
    if (netlink_change(copy->fd, request, NLM_F_CREATE | how, e) < 0 && e->code != EEXIST)
        return err_wrap(e, "add %s", record_name(record).text);
    return 0;
}

static bool is_to_be_made(const struct nlmsghdr *record, uint16_t type)
{
    /* A kernel that lacks the first rules routes as if it had them. */
    enum record_origin origin = record_origin(record);
    return record->nlmsg_type == type &&
           (type == RTM_NEWRULE ? origin == RECORD_PLUGIN : origin != RECORD_LOCAL);
}

static bool was_deleted(const struct copy *copy, const struct nlmsghdr *actual)
{
    bool has_family = false;
    for (size_t i = 0; i < copy->wanted.count; i++) {
        const struct nlmsghdr *wanted = netlink_message(copy->wanted.items[i]);
        if (record_matches(wanted, actual))
            return false;
        has_family |=
            wanted->nlmsg_type == actual->nlmsg_type && record_family(wanted) == record_family(actual);
    }
    return has_family;
}

/* ptp, for one, deletes the route to the address's own subnet. */
static int delete_surplus(const struct copy *copy, uint16_t type, struct err *e)
{
    scoped(netlink_list_free) struct netlink_list actual = {0};
    if (read_back(copy, type, &actual, e) < 0)
        return -1;
    for (size_t i = 0; i < actual.count; i++) {
        struct nlmsghdr *record = netlink_message(actual.items[i]);
        if (record_origin(record) != RECORD_AUTOMATIC || !was_deleted(copy, record))
            continue;
        struct record_name name = record_name(record);
        record->nlmsg_type = type - RTM_NEWLINK + RTM_DELLINK;
        if (netlink_change(copy->fd, record, 0, e) < 0)
            return err_wrap(e, "delete %s", name.text);
    }
    return 0;
}

static int add_all(const struct copy *copy, uint16_t type, struct err *e)
{
    /* A gateway has to be reachable first. */
    for (int with_gateway = 0; with_gateway <= 1; with_gateway++)
        for (size_t i = 0; i < copy->wanted.count; i++) {
            const struct nlmsghdr *record = netlink_message(copy->wanted.items[i]);
            if (is_to_be_made(record, type) && record_has_gateway(record) == with_gateway &&
                add(copy, record, e) < 0)
                return -1;
        }
    return 0;
}

static int compare(const struct copy *copy, uint16_t type, struct err *e)
{
    scoped(netlink_list_free) struct netlink_list actual = {0};
    if (read_back(copy, type, &actual, e) < 0)
        return -1;
    for (size_t i = 0; i < copy->wanted.count; i++) {
        const struct nlmsghdr *record = netlink_message(copy->wanted.items[i]);
        bool missing = is_to_be_made(record, type);
        for (size_t a = 0; missing && a < actual.count; a++)
            missing = !record_matches(record, netlink_message(actual.items[a]));
        if (missing)
            return err_set(e, EIO, "the zone's kernel did not keep %s as it was given",
                           record_name(record).text);
    }
    return 0;
}

int link_apply(const Hedge__Net__Link *link, struct err *e)
{
    static const uint16_t types[] = {RTM_NEWADDR, RTM_NEWROUTE, RTM_NEWRULE, RTM_NEWNEIGH};
    bool whole = is_whole(link->link);
    for (size_t i = 0; i < link->n_records; i++)
        whole &= is_whole(link->records[i]);
    if (!whole)
        return err_set(e, EINVAL, "a record of the link is cut short");

    scoped_message Hedge__Net__Link *adapted = message_copy(link);
    const struct nlmsghdr *interface = netlink_message(adapted->link);
    scoped_fd int fd = netlink_open(e);
    struct copy copy = {.fd = fd, .wanted = {.items = adapted->records, .count = adapted->n_records}};
    if (fd < 0 || bring_up(&copy, interface, e) < 0)
        return -1;
    for (size_t i = 0; i < adapted->n_records; i++)
        record_adapt(netlink_message(adapted->records[i]), netlink_link_index(interface), copy.index);
    if (add_all(&copy, RTM_NEWADDR, e) < 0 || delete_surplus(&copy, RTM_NEWROUTE, e) < 0 ||
        add_all(&copy, RTM_NEWROUTE, e) < 0 || add_all(&copy, RTM_NEWNEIGH, e) < 0 ||
        delete_surplus(&copy, RTM_NEWRULE, e) < 0 || add_all(&copy, RTM_NEWRULE, e) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (compare(&copy, types[i], e) < 0)
            return -1;
    return 0;
}

void link_remember(const Hedge__Net__Link *link)
{
    is_replacement = remembered != NULL;
    message_free(remembered);
    remembered = message_copy(link);
}

int link_take_along(int left_behind, struct err *e)
{
    if (!remembered)
        return 0;
    scoped_free struct nlmsghdr *interface = netlink_get_link(left_behind, INTERFACE, e);
    if (!interface)
        return -1;
    struct netlink_request request;
    netlink_begin_link(&request, netlink_link_index(interface), 0);
    netlink_put_u32(&request, IFLA_NET_NS_PID, (uint32_t)getpid());
    if (netlink_change(left_behind, &request.header, 0, e) < 0)
        return err_wrap(e, "move " INTERFACE);
    return link_apply(remembered, e);
}

bool link_read_traffic(Hedge__V1__Traffic *traffic)
{
    struct err e;
    scoped_fd int fd = netlink_open(&e);
    scoped_free struct nlmsghdr *link = fd < 0 ? NULL : netlink_get_link(fd, INTERFACE, &e);
    const struct rtattr *found = link ? netlink_find(link, IFLA_STATS64) : NULL;
    if (!found)
        return false;
    struct rtnl_link_stats64 counts = {0};
    memcpy(&counts, RTA_DATA(found), MIN(sizeof counts, RTA_PAYLOAD(found)));
    traffic->received_bytes = counts.rx_bytes;
    traffic->receive_errors = counts.rx_errors;
    traffic->sent_bytes = counts.tx_bytes;
    traffic->send_errors = counts.tx_errors;
    return true;
}
