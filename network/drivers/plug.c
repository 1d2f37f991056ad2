#include "network/drivers/plug.h"

#include "lib/netlink.h"
#include "network/namespace.h"

#include <linux/pkt_sched.h>

enum { HANDLE = 0x4845 << 16, HELD_BYTES_MAX = 1 << 20, DRAIN_MS = 250 };

/* Not by its name, which another interface may have. 0 if there is none. */
static int find_outer_end(const char *space)
{
    struct err none;
    scoped(namespace_leave) int previous = namespace_enter(space, &none);
    scoped_fd int fd = previous < 0 ? -1 : netlink_open(&none);
    scoped_free struct nlmsghdr *inner = fd < 0 ? NULL : netlink_get_link(fd, CNI_INTERFACE, &none);
    return inner ? (int)netlink_u32(inner, IFLA_LINK, 0) : 0;
}

static bool ask(int index, uint16_t type, int action, uint16_t flags)
{
    struct netlink_request request;
    struct tcmsg where = {.tcm_ifindex = index, .tcm_handle = HANDLE, .tcm_parent = TC_H_ROOT};
    netlink_begin(&request, type, &where, sizeof where);
    netlink_put(&request, TCA_KIND, "plug", sizeof "plug");
    netlink_put(&request, TCA_OPTIONS, &(struct tc_plug_qopt){action, HELD_BYTES_MAX},
                sizeof(struct tc_plug_qopt));
    struct err ignored;
    scoped_fd int fd = netlink_open(&ignored);
    return index && fd >= 0 && netlink_change(fd, &request.header, flags, &ignored) == 0;
}

void plug_hold(const char *space)
{
    ask(find_outer_end(space), RTM_NEWQDISC, TCQ_PLUG_BUFFER, NLM_F_CREATE | NLM_F_EXCL);
}

void plug_release(const char *space)
{
    int index = find_outer_end(space);
    if (!ask(index, RTM_NEWQDISC, TCQ_PLUG_RELEASE_INDEFINITE, 0))
        return;
    usleep(DRAIN_MS * 1000);
    ask(index, RTM_DELQDISC, TCQ_PLUG_RELEASE_INDEFINITE, 0);
}
