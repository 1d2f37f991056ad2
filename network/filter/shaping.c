#include "network/filter/shaping.h"

#include "lib/netlink.h"
#include "lib/zone-network.h"
#include "network/filter/policy.h"
#include "network/namespace.h"

#include <linux/pkt_sched.h>

enum { HANDLE = 0x4ed00000, BURST_MS = 50, QUEUE_MS = 100, FRAME_OVERHEAD = 64 };
#define QUEUE_LEAST (128 * KIB) /* two merged segments */

static int limit(int fd, int index, uint32_t mtu, uint64_t bits, struct err *e)
{
    struct tcmsg subject = {.tcm_ifindex = index, .tcm_handle = HANDLE, .tcm_parent = TC_H_ROOT};
    struct netlink_request request;
    netlink_begin(&request, bits ? RTM_NEWQDISC : RTM_DELQDISC, &subject, sizeof subject);
    if (!bits) {
        netlink_change(fd, &request.header, 0, e); /* which fails if there is none */
        return 0;
    }
    uint64_t bytes = bits / 8;
    uint32_t burst = (uint32_t)MIN(MAX(bytes * BURST_MS / 1000, mtu + FRAME_OVERHEAD), GIB);
    struct tc_tbf_qopt options = {
        .rate = {.linklayer = TC_LINKLAYER_ETHERNET, .rate = (uint32_t)MIN(bytes, UINT32_MAX)},
        .limit = burst + (uint32_t)MIN(MAX(bytes * QUEUE_MS / 1000, QUEUE_LEAST), 64 * MIB)};
    netlink_put(&request, TCA_KIND, "tbf", sizeof "tbf");
    struct rtattr *nest = netlink_begin_nest(&request, TCA_OPTIONS);
    netlink_put(&request, TCA_TBF_PARMS, &options, sizeof options);
    netlink_put(&request, TCA_TBF_RATE64, &bytes, sizeof bytes);
    netlink_put_u32(&request, TCA_TBF_BURST, burst);
    netlink_end_nest(&request, nest);
    if (netlink_change(fd, &request.header, NLM_F_CREATE | NLM_F_REPLACE, e) < 0)
        return err_wrap(e, "limit the bandwidth (that needs the module sch_tbf)");
    return 0;
}

int shaping_apply(const Hedge__Net__Filter *filter, bool replaces, struct err *e)
{
    const Hedge__V1__Policy *node = filter->node->policy, *own = filter->rules->policy;
    uint64_t egress = narrower_limit(node->egress_bits_per_second, own->egress_bits_per_second);
    uint64_t ingress = narrower_limit(node->ingress_bits_per_second, own->ingress_bits_per_second);
    if (!egress && !ingress && !replaces)
        return 0;
    scoped(namespace_leave) int previous = namespace_enter(filter->zone, e);
    scoped_fd int fd = previous < 0 ? -1 : netlink_open(e);
    scoped_free struct nlmsghdr *cni = fd < 0 ? NULL : netlink_get_link(fd, CNI_INTERFACE, e);
    if (!cni)
        return -1;
    uint32_t mtu = netlink_u32(cni, IFLA_MTU, 0);
    if (limit(fd, netlink_link_index(cni), mtu, egress, e) < 0)
        return -1;
    /* The zone's interface has yet to come, or has gone. */
    return limit(fd, (int)filter->index, mtu, ingress, e) < 0 && e->code != ENODEV ? -1 : 0;
}
