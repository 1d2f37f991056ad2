#include "network/stand-in.h"

#include <linux/filter.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/icmp6.h>
#include <netinet/ip6.h>
#include <netpacket/packet.h>
#include <poll.h>

#include "network/namespace.h"
#include "network/nftables.h"

#define LOAD_FACT(fact) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + (fact))
#define LOAD_BYTE(offset) BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offset)
#define JUMP(how, value, if_so, if_not) BPF_JUMP(BPF_JMP | BPF_##how | BPF_K, value, if_so, if_not)

/* IP for its own MAC address, but for the link's own business. */
static struct sock_filter is_for_the_zone[] = {
    LOAD_FACT(SKF_AD_PKTTYPE),         JUMP(JEQ, PACKET_HOST, 0, 8),
    LOAD_FACT(SKF_AD_PROTOCOL),        JUMP(JEQ, ETHERTYPE_IP, 5, 0),
    JUMP(JEQ, ETHERTYPE_IPV6, 0, 5),   LOAD_BYTE(offsetof(struct ip6_hdr, ip6_nxt)),
    JUMP(JEQ, IPPROTO_ICMPV6, 0, 2),   LOAD_BYTE(sizeof(struct ip6_hdr)),
    JUMP(JGT, ICMP6_ECHO_REPLY, 1, 0), BPF_STMT(BPF_RET | BPF_K, 1),
    BPF_STMT(BPF_RET | BPF_K, 0),
};

int stand_in_begin(const char *zone, struct err *e)
{
    scoped(namespace_leave) int previous = namespace_enter(zone, e);
    return previous < 0 ? -1 : nftables_admit_only_neighbours(CNI_INTERFACE, e);
}

int stand_in_await_packet(const char *zone, int client, struct err *e)
{
    scoped(namespace_leave) int previous = namespace_enter(zone, e);
    if (previous < 0)
        return -1;
    struct sock_fprog program = {COUNT_OF(is_for_the_zone), is_for_the_zone};
    struct sockaddr_ll address = {.sll_family = AF_PACKET,
                                  .sll_protocol = htons(ETH_P_ALL),
                                  .sll_ifindex = (int)if_nametoindex(CNI_INTERFACE)};
    scoped_fd int packets = socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (packets < 0 || setsockopt(packets, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) < 0 ||
        bind(packets, (struct sockaddr *)&address, sizeof address) < 0)
        return err_sys(e, "listen on " CNI_INTERFACE);
    struct pollfd both[] = {{packets, POLLIN, 0}, {client, POLLIN, 0}};
    if (TEMP_FAILURE_RETRY(poll(both, COUNT_OF(both), -1)) < 0)
        return err_sys(e, "wait for a packet");
    return both[0].revents & POLLIN ? 0 : err_set(e, ECANCELED, "no packet came");
}
