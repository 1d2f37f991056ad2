/* SPDX-License-Identifier: GPL-2.0 */
/* The filter on both sides of every zone's interface. docs/policy.md says what it lets through. */
#include <linux/pkt_cls.h>

#include "network/bpf/flows.h"
#include "network/bpf/rules.h"

enum { LOOPBACK_INDEX = 1 };
#define PACKET_BURST_NS (NS_PER_S / 10)
#define SEARCH_BURST_NS NS_PER_S

/* One frame's way through. `fresh` is its flow, if that is new or it is denied. */
struct passage {
    struct packet packet;
    struct flow_key key;
    struct flow fresh;
    __u32 direction;
    bool is_for_group; /* it comes in, and not to an address of the zone's own */
};

/* It would not fit on the stack. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct passage);
} passages SEC(".maps");

enum { PASS, DIVERT, DENY, IGNORE, DEPENDS_ON_FLOW };

static __always_inline int deny(struct passage *passage, __u32 reason)
{
    passage->fresh.decided_by = reason;
    return DENY;
}

static __always_inline bool is_cut_off(const struct zone_entry *zone, const struct meters *counts)
{
    return zone->is_quarantined || counts->alarm_generation == zone->generation;
}

static __always_inline void make_key(struct flow_key *key, const struct packet *packet, bool is_sent)
{
    key->own = is_sent ? packet->source : packet->destination;
    key->peer = is_sent ? packet->destination : packet->source;
    key->own_port = is_sent ? packet->source_port : packet->destination_port;
    key->peer_port = !has_ports(packet->protocol) ? 0
                     : is_sent                    ? packet->destination_port
                                                  : packet->source_port;
    key->protocol = packet->protocol;
}

static __always_inline struct flow_key fragments_key(const struct passage *passage)
{
    struct flow_key key = passage->key;
    key.own_port = passage->packet.fragment_id >> 16, key.peer_port = passage->packet.fragment_id;
    key.fragments = 1 + passage->direction;
    return key;
}

static __always_inline struct flow *find_flow(void *table, const struct flow_key *key, __u64 now)
{
    struct flow *flow = bpf_map_lookup_elem(table, key);
    return flow && !has_lapsed(key, flow, now, false) ? flow : NULL;
}

/* A later fragment has no ports, so it passes only behind a first one that did. */
static __always_inline int pass_fragment(void *table, const struct zone_entry *zone, struct passage *passage)
{
    struct flow_key key = fragments_key(passage);
    const struct flow *first = find_flow(table, &key, passage->fresh.seen_ns);
    if (!first || first->generation != zone->generation)
        return deny(passage, REASON_FRAGMENT);
    if (!passage->packet.more_fragments)
        bpf_map_delete_elem(table, &key);
    return PASS;
}

/* An error passes if it quotes a packet of a flow that went the other way. */
__noinline int pass_error(struct __sk_buff *skb, const struct zone_entry *zone, struct passage *passage)
{
    __u32 index = skb->ifindex;
    void *table = bpf_map_lookup_elem(&flows, &index);
    if (!table || !zone || !passage)
        return IGNORE;
    struct packet quoted = {.is_ipv6 = passage->packet.is_ipv6};
    struct flow_key key = {0};
    if (is_fragment(&passage->packet) || parse_packet(skb, passage->packet.payload + LEAST_HEADER, &quoted) ||
        !is_same_address(&quoted.source, &passage->packet.destination))
        return deny(passage, REASON_UNRELATED);
    make_key(&key, &quoted, passage->direction == INGRESS);
    const struct flow *flow = find_flow(table, &key, passage->fresh.seen_ns);
    bool stands = flow && flow->stage != FLOW_REVOKED &&
                  (passage->direction == INGRESS || flow->generation == zone->generation);
    return stands ? PASS : deny(passage, REASON_UNRELATED);
}

static __always_inline bool is_syn(const struct passage *passage)
{
    return (passage->packet.tcp_flags & (TCP_SYN | TCP_ACK)) == TCP_SYN;
}

/* Neither side may use the other's flow to open one of its own, nor its own old flow for a new connection. */
static __always_inline bool opens_anew(const struct flow *flow, const struct passage *passage)
{
    if (flow->direction != passage->direction)
        return is_syn(passage) || is_echo(&passage->packet);
    return is_syn(passage) && flow->stage > FLOW_ANSWERED;
}

/* Judged on a copy, since other processors use the flow meanwhile. If it does not stand, the copy says why.
 */
static __always_inline bool still_stands(struct __sk_buff *skb, const struct zone_entry *zone,
                                         struct passage *passage, struct flow *flow)
{
    struct flow *copy = &passage->fresh;
    copy->direction = flow->direction;
    copy->decided_by = flow->decided_by;
    if (flow->generation != zone->generation) {
        __builtin_memcpy(copy->allowed_by, flow->allowed_by, sizeof copy->allowed_by);
        if (!judge(skb, zone, &passage->key, copy))
            return false;
        __builtin_memcpy(flow->allowed_by, copy->allowed_by, sizeof copy->allowed_by);
        flow->decided_by = copy->decided_by;
        flow->is_watched = copy->is_watched, flow->is_diverted = copy->is_diverted;
        if (flow->stage == FLOW_REVOKED)
            flow->stage = FLOW_CONFIRMED;
        flow->generation = copy->generation;
    }
    if (flow->stage == FLOW_REVOKED)
        return false;
    copy->decided_by = REASON_NODE_SERVICE;
    return !flow->is_watched || passage->direction == INGRESS ||
           node_socket_state(skb, zone, &passage->key) == NO_SOCKET;
}

static __always_inline int admit_fragments(__u32 index, const struct zone_entry *zone, struct meters *counts,
                                           struct passage *passage)
{
    struct flow_key key = fragments_key(passage);
    passage->fresh.generation = zone->generation;
    passage->fresh.stage = FLOW_OPENED;
    return insert_flow(index, zone, counts, &key, &passage->fresh);
}

/* Only a SYN opens a connection to the zone. Otherwise a zone could make its own flow lapse, and go on with
 * it as one that its peer had opened. */
static __always_inline bool can_open(const struct passage *passage)
{
    return passage->direction == EGRESS || passage->key.protocol != IPPROTO_TCP || is_syn(passage);
}

static __always_inline bool judge_new(struct __sk_buff *skb, const struct zone_entry *zone,
                                      const struct meters *counts, struct passage *passage)
{
    passage->fresh.decided_by = REASON_SEARCHES;
    return counts->search_due_ns[passage->direction & 1] < passage->fresh.seen_ns + SEARCH_BURST_NS &&
           judge(skb, zone, &passage->key, &passage->fresh);
}

__noinline int pass_in_flow(struct __sk_buff *skb, const struct zone_entry *zone, struct meters *counts)
{
    __u32 index = skb->ifindex;
    void *table = bpf_map_lookup_elem(&flows, &index);
    /* Linux 6.1 would not take a key from behind an argument. */
    struct passage *passage = bpf_map_lookup_elem(&passages, &(__u32){0});
    if (!table || !zone || !counts || !passage)
        return IGNORE;
    /* No flow is kept for it, or a neighbour could fill every zone's table at once. */
    if (passage->is_for_group)
        return passage->packet.fragment_offset || judge_new(skb, zone, counts, passage) ? PASS : DENY;
    if (passage->packet.fragment_offset)
        return pass_fragment(table, zone, passage);
    enum direction direction = passage->direction & 1;
    __u64 now = passage->fresh.seen_ns;
    struct flow *flow = bpf_map_lookup_elem(table, &passage->key);
    if (!flow || has_lapsed(&passage->key, flow, now, false) || opens_anew(flow, passage)) {
        if (!can_open(passage))
            return IGNORE;
        if (!judge_new(skb, zone, counts, passage))
            return DENY;
        if (flow)
            close_flow(zone, counts, &passage->key, flow);
        if (!insert_flow(index, zone, counts, &passage->key, &passage->fresh) ||
            !(flow = bpf_map_lookup_elem(table, &passage->key)))
            return deny(passage, REASON_TABLE_FULL);
        report(zone, counts, &passage->key, flow, RECORD_OPENED);
    } else if (!still_stands(skb, zone, passage, flow)) {
        close_flow(zone, counts, &passage->key, flow);
        flow->stage = FLOW_REVOKED, flow->decided_by = passage->fresh.decided_by;
        flow->generation = zone->generation, flow->seen_ns = now;
        return DENY;
    }
    /* The name filter has to see a query whole. */
    if (flow->is_diverted && direction == EGRESS &&
        (is_fragment(&passage->packet) || passage->packet.has_options))
        return deny(passage, REASON_FRAGMENT);
    flow->seen_ns = now;
    __sync_fetch_and_add(&flow->bytes[direction], skb->len);
    __sync_fetch_and_add(&flow->packets[direction], skb->gso_segs ?: 1);
    advance_flow(zone, counts, &passage->key, flow,
                 passage->key.protocol == IPPROTO_TCP ? passage->packet.tcp_flags : 0, direction);
    int verdict = flow->is_diverted ? DIVERT : PASS;
    if (passage->packet.more_fragments && !admit_fragments(index, zone, counts, passage))
        return deny(passage, REASON_TABLE_FULL);
    return verdict;
}

__noinline int pass_frame(struct __sk_buff *skb, const struct zone_entry *zone, struct meters *counts,
                          struct passage *passage)
{
    struct ethhdr frame;
    if (!zone || !counts || !passage || !read_frame(skb, 0, &frame, sizeof frame))
        return IGNORE;
    struct packet *packet = &passage->packet;
    bool is_sent = passage->direction == EGRESS;
    bool is_ip = frame.h_proto == bpf_htons(ETH_P_IP) || frame.h_proto == bpf_htons(ETH_P_IPV6);
    packet->is_ipv6 = frame.h_proto == bpf_htons(ETH_P_IPV6);
    __u32 reason = 0;
    if (skb->vlan_present || (!is_ip && frame.h_proto != bpf_htons(ETH_P_ARP)))
        reason = REASON_NOT_IP;
    else if (is_ip)
        reason = parse_packet(skb, ETH_HLEN, packet);
    make_key(&passage->key, packet, is_sent);

    passage->is_for_group = !is_sent && is_ip && !is_own_address(zone, &packet->destination);
    /* A bridge floods what is meant for others. */
    if (!is_sent && (is_ip ? passage->is_for_group && !(frame.h_dest[0] & 1) : reason != 0))
        return IGNORE;
    if (is_cut_off(zone, counts))
        return is_ip && !is_link_message(packet) ? deny(passage, REASON_QUARANTINE) : IGNORE;
    if (is_sent && !reason)
        reason = is_ip ? (__u32)check_sent_packet(skb, zone, packet) : check_arp(skb, zone, &passage->key);
    /* That is the address of loopback, where a diverted packet must not be taken up. */
    if (is_sent && is_same_mac(frame.h_dest, (const __u8[ETH_ALEN]){0}))
        reason = REASON_MALFORMED;
    if (is_sent && !is_same_mac(zone->mac, frame.h_source))
        reason = REASON_FORGED_MAC;
    if (reason)
        return deny(passage, reason);
    if (zone->packet_cost_ns &&
        !take_from_bucket(&counts->packet_due_ns[!is_sent], passage->fresh.seen_ns,
                          zone->packet_cost_ns * (skb->gso_size ? skb->len / skb->gso_size + 1 : 1),
                          PACKET_BURST_NS))
        return deny(passage, REASON_PACKET_RATE);
    if (!is_ip || is_link_message(packet))
        return PASS;
    return is_icmp_error(packet) ? pass_error(skb, zone, passage) : DEPENDS_ON_FLOW;
}

static __always_inline void report_denial(struct __sk_buff *skb, const struct zone_entry *zone,
                                          struct meters *counts, struct passage *passage,
                                          enum direction direction)
{
    __u32 reason = passage->fresh.decided_by;
    bool is_one_too_many = zone->denial_cost_ns && IS_BY_POLICY(reason) && direction == EGRESS &&
                           !take_from_bucket(&counts->denial_due_ns, passage->fresh.seen_ns,
                                             zone->denial_cost_ns, 60 * NS_PER_S - zone->denial_cost_ns);
    bool alarms = is_one_too_many || (zone->alarms_at_forgery && IS_FORGERY(reason));
    if (alarms)
        counts->alarm = reason, counts->alarm_generation = zone->generation;
    __sync_fetch_and_add(&counts->denied_packets, 1);
    passage->fresh.bytes[direction] = skb->len;
    passage->fresh.packets[direction] = 1;
    report(zone, counts, &passage->key, &passage->fresh, alarms ? RECORD_ALARM : RECORD_DENIED);
}

SEC("tc") int filter(struct __sk_buff *skb)
{
    __u32 index = skb->ifindex;
    enum direction direction = is_from_zone(skb) ? EGRESS : INGRESS;
    struct passage *passage = bpf_map_lookup_elem(&passages, &(__u32){0});
    const struct zone_entry *zone = bpf_map_lookup_elem(&zones, &index);
    struct meters *counts = bpf_map_lookup_elem(&meters, &index);
    if (!zone || !counts || !passage)
        return TC_ACT_SHOT;
    /* Only the name filter sends from within the namespace. */
    if (direction == INGRESS && !skb->ingress_ifindex)
        return is_cut_off(zone, counts) ? TC_ACT_SHOT : TC_ACT_OK;
    __u64 now = bpf_ktime_get_coarse_ns();
    *passage = (struct passage){.fresh = {.opened_ns = now, .seen_ns = now, .direction = direction},
                                .direction = direction};
    int verdict = pass_frame(skb, zone, counts, passage);
    if (verdict == DEPENDS_ON_FLOW)
        verdict = pass_in_flow(skb, zone, counts);
    if (verdict == DENY)
        report_denial(skb, zone, counts, passage, direction);
    if (verdict != PASS && verdict != DIVERT)
        return TC_ACT_SHOT;
    __sync_fetch_and_add(&counts->bytes[direction], skb->len);
    __sync_fetch_and_add(&counts->packets[direction], skb->gso_segs ?: 1);
    return verdict == PASS ? TC_ACT_OK : bpf_redirect(LOOPBACK_INDEX, BPF_F_INGRESS);
}

char filter_license[] SEC("license") = "GPL";
