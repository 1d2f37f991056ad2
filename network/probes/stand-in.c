#include "network/probes/stand-in.h"

#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/icmp6.h>
#include <netinet/ip6.h>
#include <netpacket/packet.h>
#include <poll.h>

#include "lib/confine.h"
#include "lib/units.h"
#include "network/namespace.h"
#include "network/nftables.h"
#include "network/probes/confinement.h"
#include "network/probes/probes.h"
#include "network/probes/socket-owner.h"
#include "network/probes/trial.h"

#define LOAD_FACT(fact) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + (fact))
#define LOAD_BYTE(offset) BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offset)
#define JUMP(how, value, if_so, if_not) BPF_JUMP(BPF_JMP | BPF_##how | BPF_K, value, if_so, if_not)

enum { KEPT_BYTES = 2 * PROBE_REQUEST_MAX, UNDER_WAY_MS = 30000 };

/* IP from or to the zone alone, but for the link's own business. */
static struct sock_filter is_the_zones[] = {
    LOAD_BYTE(0),
    JUMP(JSET, 1, 10, 0),
    LOAD_FACT(SKF_AD_PKTTYPE),
    JUMP(JEQ, PACKET_OTHERHOST, 8, 0),
    LOAD_FACT(SKF_AD_PROTOCOL),
    JUMP(JEQ, ETHERTYPE_IP, 5, 0),
    JUMP(JEQ, ETHERTYPE_IPV6, 0, 5),
    LOAD_BYTE(ETH_HLEN + offsetof(struct ip6_hdr, ip6_nxt)),
    JUMP(JEQ, IPPROTO_ICMPV6, 0, 2),
    LOAD_BYTE(ETH_HLEN + sizeof(struct ip6_hdr)),
    JUMP(JGT, ICMP6_ECHO_REPLY, 1, 0),
    BPF_STMT(BPF_RET | BPF_K, KEPT_BYTES),
    BPF_STMT(BPF_RET | BPF_K, 0),
};

static struct {
    int packets, sockets, client;
    const char *kubelet_cgroup;
    uid_t trial_user; /* only during a trial, since other helpers have it too */
    Hedge__Net__Probes terms;
    struct probes probes;
    struct frame frame;
} watch;

int stand_in_begin(const char *zone, struct err *e)
{
    scoped(namespace_leave) int previous = namespace_enter(zone, e);
    return previous < 0 ? -1 : nftables_admit_only_neighbours(CNI_INTERFACE, e);
}

static bool is_kubelets(const struct tcp_ends *ends, void *unused)
{
    (void)unused;
    return socket_owner_is(watch.sockets, ends, watch.kubelet_cgroup, watch.trial_user);
}

static int open_packets(const char *zone, struct err *e)
{
    struct sock_fprog program = {COUNT_OF(is_the_zones), is_the_zones};
    scoped(namespace_leave) int previous = namespace_enter(zone, e);
    if (previous < 0)
        return -1;
    struct sockaddr_ll interface = {AF_PACKET, htons(ETH_P_ALL),
                                    .sll_ifindex = (int)if_nametoindex(CNI_INTERFACE)};
    if ((watch.packets = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0)) < 0 ||
        setsockopt(watch.packets, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) < 0)
        return err_sys(e, "open a packet socket");
    return bind(watch.packets, (struct sockaddr *)&interface, sizeof interface) < 0
               ? err_sys(e, "listen on " CNI_INTERFACE)
               : 0;
}

static int begin_watching(const struct settings *settings, const Hedge__Net__Request *request, int client,
                          struct err *e)
{
    watch.client = client;
    watch.kubelet_cgroup = settings->kubernetes.kubelet_cgroup;
    watch.trial_user = (uid_t)-1;
    watch.terms = request->probes ? *request->probes : (Hedge__Net__Probes)HEDGE__NET__PROBES__INIT;
    watch.probes = (struct probes){is_kubelets, .terms = &watch.terms};
    return (watch.sockets = socket_owner_open(e)) < 0 || open_packets(request->zone, e) < 0 ||
                   confine_to_user((uid_t)settings->zones.first_uid, e) < 0
               ? -1
               : probes_confine_calls(e);
}

/* Returns 1 with a frame, or 0 after that long or once `other` has something to say. */
static int receive(int timeout_ms, int other, bool *is_from_zone, struct err *e)
{
    struct pollfd all[] = {{watch.client, POLLIN, 0}, {watch.packets, POLLIN, 0}, {other, POLLIN, 0}};
    if (TEMP_FAILURE_RETRY(poll(all, COUNT_OF(all), timeout_ms)) < 0 || all[0].revents)
        return err_set(e, ECANCELED, "nobody waits for the zone's packets");
    if (!all[1].revents)
        return 0;
    struct sockaddr_ll from = {0};
    ssize_t size = recvfrom(watch.packets, watch.frame.wire.bytes, KEPT_BYTES, 0, (struct sockaddr *)&from,
                            &(socklen_t){sizeof from});
    if (size < 0)
        return err_sys(e, "receive on " CNI_INTERFACE);
    watch.frame.size = (size_t)size;
    *is_from_zone = from.sll_pkttype == PACKET_OUTGOING;
    return 1;
}

int stand_in_await_packet(const struct settings *settings, const Hedge__Net__Request *request, int client,
                          Hedge__Net__HttpsProbe **new_probe, struct err *e)
{
    if (begin_watching(settings, request, client, e) < 0)
        return -1;
    for (bool is_from_zone = false; receive(-1, -1, &is_from_zone, e) > 0;) {
        unsigned verdict = is_from_zone ? 0 : probes_answer(&watch.probes, &watch.frame);
        if (verdict & PROBE_ANSWER)
            send(watch.packets, watch.frame.wire.bytes, watch.frame.size, MSG_DONTWAIT);
        if (verdict & PROBE_WAKE) {
            *new_probe = pointer_take(watch.probes.new_https);
            return 0;
        }
    }
    return -1;
}

/* As receive, but a frame that is a use fails. */
static int overlook(int timeout_ms, int other, struct err *e)
{
    bool is_from_zone = false;
    int received = receive(timeout_ms, other, &is_from_zone, e);
    return received > 0 && !probes_overlook(&watch.probes, &watch.frame, is_from_zone)
               ? err_set(e, EBUSY, "the zone is in use")
               : received;
}

static int await_trial(int trial, uid_t user, struct err *e)
{
    char byte = 0;
    int received = 1;
    watch.trial_user = user;
    watch.terms.tls_is_use = false;
    send(trial, &byte, 1, MSG_NOSIGNAL);
    while (received > 0)
        received = overlook(-1, trial, e);
    return received < 0 || recv(trial, &byte, 1, 0) == 1 ? received : err_set(e, EBUSY, "a probe fails");
}

/* One may be a hook, and none could go on with a zone that sleeps. */
static int await_probes_under_way(struct err *e)
{
    for (uint64_t end = monotonic_ns() / NS_PER_MS + UNDER_WAY_MS; probes_are_under_way(&watch.probes);) {
        uint64_t now = monotonic_ns() / NS_PER_MS;
        if (now >= end)
            return err_set(e, EBUSY, "a probe is not answered");
        if (overlook((int)(end - now), -1, e) < 0)
            return -1;
    }
    return 0;
}

int stand_in_await_silence(const struct settings *settings, const Hedge__Net__Request *request, int client,
                           struct err *e)
{
    bool has_trial = request->probes && request->probes->n_https;
    scoped_fd int trial = has_trial ? trial_prepare(settings, request->zone, request->probes, client, e) : -1;
    if ((has_trial && trial < 0) || begin_watching(settings, request, client, e) < 0)
        return -1;
    for (uint64_t now, end = monotonic_ns() / NS_PER_MS + request->silence_ms;
         (now = monotonic_ns() / NS_PER_MS) < end;)
        if (overlook((int)MIN(end - now, INT32_MAX), -1, e) < 0)
            return -1;
    if (has_trial && await_trial(trial, (uid_t)settings->zones.first_uid, e) < 0)
        return -1;
    return await_probes_under_way(e);
}
