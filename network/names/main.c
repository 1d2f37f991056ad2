/* zone-names runs in one zone's namespace, where the filter diverts that zone's DNS to loopback. A confined
 * child reads those frames and sends them on; the parent only starts it again. */
#include <net/ethernet.h>
#include <net/if.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "lib/confine.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/netlink.h"
#include "lib/units.h"
#include "network/filter/maps.h"
#include "network/filter/record.h"
#include "network/names/gate.h"
#include "network/names/launch.h"
#include "network/names/leases.h"
#include "network/namespace.h"

#include <linux/if_packet.h>

enum { REPORTS_PER_SECOND = 100, RESTART_SECONDS = 1 };

static struct {
    Hedge__Net__Filter *filter;
    struct policy policy;
    uint64_t user;
    int socket;
    unsigned cni_index;
    volatile pid_t child;
} names;

static bool learn(const struct dns_address *address, const struct placed_rule *rule, const char *name)
{
    return leases_grant(NAMES_FD_LEARNT, address, rule->id, name);
}

static void report_blocked(const struct frame *frame, bool is_sent, const char *name, uint32_t decided_by)
{
    static uint64_t due_ns, lost;
    uint64_t now = monotonic_ns();
    struct names_report report = {
        .record = {.key = {.own = address_for_filter(is_sent ? frame->source : frame->destination),
                           .peer = address_for_filter(is_sent ? frame->destination : frame->source),
                           .own_port = htons(is_sent ? frame->source_port : frame->destination_port),
                           .peer_port = htons(DNS_PORT),
                           .protocol = frame->protocol},
                   .flow = {.opened_ns = now, .seen_ns = now, .decided_by = decided_by},
                   .kind = RECORD_DENIED},
        .lost_before = lost};
    report.record.flow.bytes[!is_sent] = frame->size, report.record.flow.packets[!is_sent] = 1;
    snprintf(report.name, sizeof report.name, "%s", name);
    struct uuid uuid = {0};
    uuid_read(names.filter->zone, &uuid);
    memcpy(report.record.uuid, uuid.bytes, sizeof uuid.bytes);
    due_ns = MAX(due_ns, now);
    bool is_written = due_ns < now + NS_PER_S && write(NAMES_FD_REPORTS, &report, sizeof report) > 0;
    due_ns += is_written ? NS_PER_S / REPORTS_PER_SECOND : 0;
    lost = is_written ? 0 : lost + 1;
}

static bool is_own(const struct in6_addr *address)
{
    struct in6_addr own;
    for (size_t i = 0; i < names.filter->n_addresses; i++)
        if (address_parse(names.filter->addresses[i], &own) && IN6_ARE_ADDR_EQUAL(&own, address))
            return true;
    return false;
}

static void pass_frames(struct gate *gate)
{
    static struct frame frame;
    for (;;) {
        ssize_t size = recv(names.socket, &frame.wire, sizeof frame.wire, MSG_TRUNC);
        if (size < (ssize_t)sizeof frame.wire.offloads)
            continue;
        frame.size = (size_t)size - sizeof frame.wire.offloads;
        if (frame.size > FRAME_MAX || !frame_parse(&frame))
            continue;
        enum gate_verdict verdict = gate_pass(gate, &frame, is_own(&frame.source));
        struct sockaddr_ll to = {
            .sll_family = AF_PACKET,
            .sll_protocol = htons(IN6_IS_ADDR_V4MAPPED(&frame.source) ? ETH_P_IP : ETH_P_IPV6),
            .sll_ifindex = (int)(verdict == GATE_TO_ZONE ? names.filter->index : names.cni_index)};
        if (verdict != GATE_DROP)
            sendto(names.socket, &frame.wire, sizeof frame.wire.offloads + frame.size, 0,
                   (struct sockaddr *)&to, sizeof to);
    }
}

static int confine(pid_t parent, struct err *e)
{
    static const struct sock_filter calls[] = {
        LOAD_NATIVE_CALL,
        ALLOW(recvfrom),
        ALLOW(sendto),
        ALLOW_WITH(write, 0, NAMES_FD_REPORTS),
        ALLOW(clock_gettime),
        /* Only the commands for the entries of a map that it holds. */
        SKIP_UNLESS(SYS_bpf, 4),
        LOAD(args[0]),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, BPF_MAP_LOOKUP_ELEM, 0, 2),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, BPF_MAP_GET_NEXT_KEY, 1, 0),
        PERMIT,
        KILL,
    };
    close(NAMES_FD_LOCK);
    if (confine_to_user((uid_t)names.user, e) < 0)
        return -1;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        return err_set(e, ESRCH, "its parent has gone");
    return confine_calls(calls, COUNT_OF(calls), e);
}

static int prepare(const char *record, struct err *e)
{
    if (!(names.filter = filter_record_read_file(record, e)) ||
        policy_read(names.filter, &names.policy, e) < 0)
        return -1;
    struct sockaddr_ll loopback = {
        .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = LOOPBACK_INDEX};
    names.socket = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    if (names.socket < 0 || !(names.cni_index = if_nametoindex(CNI_INTERFACE)) ||
        setsockopt(names.socket, SOL_PACKET, PACKET_VNET_HDR, &(int){1}, sizeof(int)) < 0 ||
        bind(names.socket, (struct sockaddr *)&loopback, sizeof loopback) < 0)
        return err_sys(e, "listen on loopback");
    struct flock byte = {.l_type = F_WRLCK, .l_start = names.filter->index, .l_len = 1};
    if (fcntl(NAMES_FD_LOCK, F_SETLK, &byte) < 0)
        return err_sys(e, "take the zone's lock");
    /* With the child's real id, it may end the child without CAP_KILL. */
    if (setresuid((uid_t)names.user, (uid_t)-1, (uid_t)-1) < 0)
        return err_sys(e, "take the id %ju", (uintmax_t)names.user);
    return close(NAMES_FD_READY);
}

/* The child goes first, so that whoever waits for us knows that nothing more is learnt. */
static void on_termination(int number)
{
    (void)number;
    if (names.child > 0 && kill(names.child, SIGKILL) == 0)
        waitpid(names.child, NULL, 0);
    _exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    static const struct gate_owner owner = {&names.policy, learn, report_blocked};
    struct err e = {EINVAL, "only zone-net starts this program"};
    if (argc != 3 || number_parse(argv[2], 1, UINT32_MAX - 1, &names.user, &e) < 0 ||
        prepare(argv[1], &e) < 0) {
        log_error("name filter: %s", e.text);
        return EXIT_FAILURE;
    }
    signal(SIGTERM, on_termination);
    for (pid_t parent = getpid();; sleep(RESTART_SECONDS)) {
        if ((names.child = fork()) == 0) {
            signal(SIGTERM, SIG_DFL);
            struct gate *gate = gate_new(&owner);
            if (confine(parent, &e) == 0)
                pass_frames(gate);
            log_error("name filter of zone %s: %s", names.filter->name, e.text);
            _exit(EXIT_FAILURE);
        }
        int status = 0;
        if (names.child > 0)
            waitpid(names.child, &status, 0);
        names.child = 0;
        log_warning("the name filter of zone %s ended with status %#x, and starts again", names.filter->name,
                    status);
    }
}
