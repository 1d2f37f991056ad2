/* A bridge that passes every frame between the card and the root zone. */
#include <net/if.h>
#include <stdio.h>

#include "lib/file.h"
#include "lib/netlink.h"
#include "zone-driver/services.h"
#include "zone-driver/sysfs.h"

#include <linux/if_link.h>

#define BRIDGE "wire"

/* More than 17 frames would be merged into a list, which netfront cannot take, and which would be cut up
 * again. */
enum { MERGED_BYTES_MAX = 24000 };
enum { CARRIER_WAIT_MS = 8000 };

static int make_bridge(int fd, struct err *e)
{
    struct netlink_request request;
    netlink_begin_link(&request, 0, IFF_UP);
    request.header.nlmsg_type = RTM_NEWLINK;
    netlink_put(&request, IFLA_IFNAME, BRIDGE, sizeof BRIDGE);
    struct rtattr *info = netlink_begin_nest(&request, IFLA_LINKINFO);
    netlink_put(&request, IFLA_INFO_KIND, "bridge", sizeof "bridge");
    struct rtattr *options = netlink_begin_nest(&request, IFLA_INFO_DATA);
    /* With two ports there is nothing to learn. */
    netlink_put_u32(&request, IFLA_BR_AGEING_TIME, 0);
    netlink_put(&request, IFLA_BR_MCAST_SNOOPING, "", 1);
    netlink_end_nest(&request, options);
    netlink_end_nest(&request, info);
    static const char *const filtered[] = {"arp", "ip", "ip6"};
    for (size_t i = 0; i < COUNT_OF(filtered); i++) {
        scoped_free char *path = xasprintf("/proc/sys/net/bridge/bridge-nf-call-%stables", filtered[i]);
        file_write_text(AT_FDCWD, path, "0", &(struct err){0});
    }
    return netlink_change(fd, &request.header, NLM_F_CREATE, e) < 0 ? err_wrap(e, "make a bridge") : 0;
}

/* A bridge keeps the frames for its ports' addresses, and the card's own goes to the root zone. */
static int add_port(int fd, const char *name, uint8_t number, struct err *e)
{
    const uint8_t address[] = {2, 0, 0, 0, 0, number};
    struct netlink_request request;
    netlink_begin_link(&request, (int)if_nametoindex(name), IFF_UP);
    netlink_put(&request, IFLA_ADDRESS, address, sizeof address);
    netlink_put_u32(&request, IFLA_GRO_MAX_SIZE, MERGED_BYTES_MAX);
    netlink_put_u32(&request, IFLA_MASTER, if_nametoindex(BRIDGE));
    return netlink_change(fd, &request.header, 0, e) < 0 ? err_wrap(e, "bridge %s", name) : 0;
}

int offer_card(const char *link, struct err *e)
{
    static bool is_offered;
    scoped_free char *card = is_offered ? NULL : sysfs_find("/sys/bus/pci/devices/*/net/*");
    if (!card)
        return is_offered;
    scoped_fd int fd = netlink_open(e);
    scoped_free struct nlmsghdr *found = fd < 0 ? NULL : netlink_get_link(fd, card, e);
    if (!found)
        return -1;
    const struct rtattr *address = netlink_find(found, IFLA_ADDRESS);
    if (!address || RTA_PAYLOAD(address) != IFHWADDRLEN)
        return err_set(e, ENOTSUP, "%s is not an Ethernet card", card);
    if (make_bridge(fd, e) < 0 || add_port(fd, card, 1, e) < 0 || add_port(fd, link, 2, e) < 0)
        return -1;
    /* The root zone sends what it has held as soon as it hears of the card. One without a cable is offered
     * too. */
    free(netlink_await_link(card, IFF_RUNNING, CARRIER_WAIT_MS, -1, &(struct err){0}));
    scoped_free char *mac = netlink_format_mac(RTA_DATA(address));
    printf("card %s\n", mac);
    return is_offered = true;
}
