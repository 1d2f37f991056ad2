#include "network/join.h"

#include <string.h>

#include "lib/file.h"
#include "lib/netlink.h"
#include "network/namespace.h"
#include "network/nftables.h"

#include <linux/if.h>

enum { QUEUE_LENGTH = 1000 }; /* netback's own 32 frames would drop a burst */

static bool has_arrived(const char *zone, const char *name)
{
    struct err e;
    scoped(namespace_leave) int previous = namespace_enter(zone, &e);
    scoped_fd int fd = previous < 0 ? -1 : netlink_open(&e);
    scoped_free struct nlmsghdr *link = fd < 0 ? NULL : netlink_get_link(fd, name, &e);
    return link;
}

static int fetch(const char *zone, const char *name, uint32_t index, int timeout_ms, int client,
                 struct err *e)
{
    scoped_fd int target = open(namespace_path(zone).text, O_RDONLY | O_CLOEXEC);
    if (target < 0)
        return err_sys(e, "open %s", namespace_path(zone).text);
    scoped_free struct nlmsghdr *link = netlink_await_link(name, 0, timeout_ms, client, e);
    if (!link)
        return err_wrap(e, "wait for %s", name);
    struct netlink_request request;
    netlink_begin_link(&request, netlink_link_index(link), 0);
    netlink_put_u32(&request, IFLA_NET_NS_FD, (uint32_t)target);
    netlink_put_u32(&request, IFLA_NEW_IFINDEX, index);
    scoped_fd int fd = netlink_open(e);
    return fd < 0 || netlink_change(fd, &request.header, 0, e) < 0 ? err_wrap(e, "move %s", name) : 0;
}

static int connect_to_cni(const char *name, struct err *e)
{
    scoped_fd int fd = netlink_open(e);
    scoped_free struct nlmsghdr *cni = fd < 0 ? NULL : netlink_get_link(fd, CNI_INTERFACE, e);
    scoped_free struct nlmsghdr *card = cni ? netlink_get_link(fd, name, e) : NULL;
    if (!card ||
        nftables_cross_connect(CNI_INTERFACE, netlink_link_index(cni), name, netlink_link_index(card), e) < 0)
        return -1;
    /* It has nothing of its own to say to the zone. */
    scoped_free char *no_ipv6 = xasprintf("/proc/sys/net/ipv6/conf/%s/disable_ipv6", name);
    if (file_write_text(AT_FDCWD, no_ipv6, "1", e) < 0 && e->code != ENOENT)
        return -1;
    struct netlink_request request;
    netlink_begin_link(&request, netlink_link_index(card), IFF_UP);
    netlink_put_u32(&request, IFLA_MTU, netlink_u32(cni, IFLA_MTU, 0));
    netlink_put_u32(&request, IFLA_TXQLEN, QUEUE_LENGTH);
    return netlink_change(fd, &request.header, 0, e) < 0 ? err_wrap(e, "bring up %s", name) : 0;
}

int join_fetch(const char *zone, const char *name, uint32_t index, int timeout_ms, int client, struct err *e)
{
    if (!*name || strlen(name) >= IFNAMSIZ)
        return err_set(e, EINVAL, "\"%.60s\" is not the name of an interface", name);
    return has_arrived(zone, name) ? 0 : fetch(zone, name, index, timeout_ms, client, e);
}

int join_connect(const char *zone, const char *name, int timeout_ms, int client, struct err *e)
{
    scoped(namespace_leave) int previous = namespace_enter(zone, e);
    if (previous < 0 || connect_to_cni(name, e) < 0)
        return -1;
    scoped_free struct nlmsghdr *link =
        netlink_await_link(name, IFF_RUNNING | IFF_LOWER_UP, timeout_ms, client, e);
    return link ? 0 : err_wrap(e, "wait for the zone to take up its network card");
}
