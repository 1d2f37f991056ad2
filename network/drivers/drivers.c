#include "network/drivers/drivers.h"

#include <string.h>
#include <sys/file.h>

#include "lib/driver.h"
#include "lib/file.h"
#include "lib/netlink.h"
#include "network/drivers/disks.h"
#include "network/drivers/plug.h"
#include "network/join.h"
#include "network/namespace.h"

#include <linux/if.h>
#include <linux/veth.h>

#define WISH(name) HEDGE__NET__DRIVER__WISH_##name

enum {
    FIRST_LINK_INDEX = 1 << 20, /* far from those that Linux gives out by itself */
    LINK_WAIT_MS = 15000, /* short, since a zone that makes an offer has its link unless it has crashed */
};

/* The pair outlasts the zones behind it, and so do the addresses, routes and connections on it. */
static int make_uplink(const char *name, const char *space, ProtobufCBinaryData mac, struct err *e)
{
    scoped_fd int target = open(namespace_path(space).text, O_RDONLY | O_CLOEXEC), fd = netlink_open(e);
    if (target < 0 || fd < 0)
        return err_sys(e, "open %s", namespace_path(space).text);
    struct netlink_request request;
    netlink_begin(&request, RTM_NEWLINK, &(struct ifinfomsg){0}, sizeof(struct ifinfomsg));
    netlink_put(&request, IFLA_IFNAME, name, strlen(name) + 1);
    netlink_put(&request, IFLA_ADDRESS, mac.data, mac.len);
    struct rtattr *info = netlink_begin_nest(&request, IFLA_LINKINFO);
    netlink_put(&request, IFLA_INFO_KIND, "veth", sizeof "veth");
    struct rtattr *data = netlink_begin_nest(&request, IFLA_INFO_DATA);
    struct rtattr *peer = (struct rtattr *)((char *)&request + request.header.nlmsg_len);
    netlink_put(&request, VETH_INFO_PEER, &(struct ifinfomsg){0}, sizeof(struct ifinfomsg));
    netlink_put(&request, IFLA_IFNAME, CNI_INTERFACE, sizeof CNI_INTERFACE);
    netlink_put_u32(&request, IFLA_NET_NS_FD, (uint32_t)target);
    netlink_end_nest(&request, peer);
    netlink_end_nest(&request, data);
    netlink_end_nest(&request, info);
    return netlink_change(fd, &request.header, NLM_F_CREATE | NLM_F_EXCL, e) < 0
               ? err_wrap(e, "make the interface %s", name)
               : 0;
}

/* ENODEV if there is no pair yet. */
static int raise_inner_end(const char *space, struct err *e)
{
    scoped(namespace_leave) int previous = namespace_enter(space, e);
    scoped_fd int fd = previous < 0 ? -1 : netlink_open(e);
    scoped_free struct nlmsghdr *link = fd < 0 ? NULL : netlink_get_link(fd, CNI_INTERFACE, e);
    if (!link)
        return -1;
    struct netlink_request request;
    netlink_begin_link(&request, netlink_link_index(link), IFF_UP);
    return netlink_change(fd, &request.header, 0, e);
}

static int connect_card(const Hedge__Net__Driver *request, const char *space, const char *link, int client,
                        struct err *e)
{
    if (raise_inner_end(space, e) < 0 &&
        (e->code != ENODEV || make_uplink(request->name, space, request->card, e) < 0 ||
         raise_inner_end(space, e) < 0))
        return -1;
    if (join_connect(space, link, LINK_WAIT_MS, client, e) < 0)
        return -1;
    plug_release(space);
    return 0;
}

static int make_space(const char *space, struct err *e)
{
    if (namespace_exists(space))
        return 0;
    if (namespace_remove(space, e) < 0 || namespace_make(space, e) < 0)
        return -1;
    scoped(namespace_leave) int previous = namespace_enter(space, e);
    if (previous < 0)
        return -1;
    return file_write_text(AT_FDCWD, "/proc/sys/net/ipv6/conf/default/disable_ipv6", "1", e) < 0 &&
                   e->code != ENOENT
               ? -1
               : 0;
}

int drivers_serve(const struct settings *settings, const Hedge__Net__Driver *request, int client,
                  struct err *e)
{
    if (driver_check_name(request->name, e) < 0)
        return -1;
    scoped_free char *cards = xasprintf("card-%s", request->name),
                     *disks = xasprintf("disks-%s", request->name),
                     *link = xasprintf("vif%u.0", request->domain),
                     *path = xasprintf("%s/driver-%s.lock", settings->runtime_directory, request->name);
    scoped_fd int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return err_sys(e, "lock %s", path);
    if (request->wish_case == WISH(HOLD)) {
        plug_hold(cards);
        return disks_hold(disks, e);
    }
    if (request->wish_case == WISH(RETIRE))
        return disks_hold(disks, e) | disks_remove(request->name, e) | namespace_remove(cards, e);
    if (request->wish_case != WISH(CARD) && request->wish_case != WISH(DISK))
        return err_set(e, ENOSYS, "zone-net does not know this request");

    const char *space = request->wish_case == WISH(CARD) ? cards : disks;
    if (request->wish_case == WISH(CARD) && request->card.len != IFHWADDRLEN)
        return err_set(e, EINVAL, "that is not a card's address");
    if (make_space(space, e) < 0 ||
        join_fetch(space, link, FIRST_LINK_INDEX + (uint16_t)request->domain, LINK_WAIT_MS, client, e) < 0)
        return -1;
    return request->wish_case == WISH(CARD)
               ? connect_card(request, space, link, client, e)
               : disks_connect(request->name, request->disk, space, link, LINK_WAIT_MS, client, e);
}
