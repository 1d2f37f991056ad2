/* SPDX-License-Identifier: GPL-2.0 */
/* Judges a flow by the zone's policy. */
#pragma once

#include "network/bpf/guards.h"

/* The first rule of each layer that applies, or 0. */
struct matches {
    __u32 allowing[LAYER_COUNT], denying[LAYER_COUNT];
};

struct search {
    void *policy;
    struct policy_key key;
    struct matches found;
    __u16 port;
    __u8 protocol;
};

static __always_inline void consider(struct search *search, const struct policy_rule *rule)
{
    __u32 layer = rule->layer & (LAYER_COUNT - 1);
    if ((rule->protocol && rule->protocol != search->protocol) ||
        (rule->first_port && (search->port < rule->first_port || search->port > rule->last_port)))
        return;
    if (rule->denies && !search->found.denying[layer])
        search->found.denying[layer] = rule->id;
    if (!rule->denies && !search->found.allowing[layer])
        search->found.allowing[layer] = rule->id;
}

static __always_inline const struct policy_rule *find_numbered(struct search *search, __u32 part,
                                                               __u32 number)
{
    search->key = (struct policy_key){POLICY_PART_BITS + ADDRESS_BITS, part, {{number}}};
    return bpf_map_lookup_elem(search->policy, &search->key);
}

static long follow_chain(__u32 step, struct search *search)
{
    (void)step;
    const struct policy_rule *rule = bpf_map_lookup_elem(search->policy, &search->key);
    if (!rule)
        return 1;
    consider(search, rule);
    search->key = (struct policy_key){POLICY_PART_BITS + ADDRESS_BITS, PART_NEXT, {{rule->next}}};
    return rule->next == 0;
}

static __always_inline void consider_name_rule(struct search *search, __u32 id)
{
    const struct policy_rule *rule = find_numbered(search, PART_NAME, id);
    if (rule)
        consider(search, rule);
}

struct lease_search {
    struct search *search;
    const struct learnt *known;
    __u64 now;
};

static long consider_lease(__u32 index, struct lease_search *leases)
{
    const struct lease *lease = &leases->known->leases[index & (LEASES_PER_ADDRESS - 1)];
    if (lease->until_ns > leases->now)
        consider_name_rule(leases->search, lease->rule);
    return 0;
}

/* A flow that a name once allowed outlasts the answer's TTL, for as long as that rule stands. */
static __always_inline void consider_names(struct search *search, __u32 index, const struct flow_key *key,
                                           const struct flow *flow)
{
    consider_name_rule(search, flow->allowed_by[LAYER_NODE]);
    consider_name_rule(search, flow->allowed_by[LAYER_POD]);
    search->key.address = key->peer;
    void *addresses = bpf_map_lookup_elem(&learnt, &index);
    struct lease_search leases = {search,
                                  addresses ? bpf_map_lookup_elem(addresses, &search->key.address) : NULL,
                                  bpf_ktime_get_coarse_ns()};
    if (leases.known)
        bpf_loop(LEASES_PER_ADDRESS, consider_lease, &leases, 0);
}

/* A pod could give one address thousands of rules, and then keep the root zone busy searching them. */
static __always_inline void charge_search(__u32 index, const struct flow *flow, __u32 steps)
{
    struct meters *counts = steps > FREE_SEARCH_STEPS ? bpf_map_lookup_elem(&meters, &index) : NULL;
    if (!counts)
        return;
    __u64 *due_ns = &counts->search_due_ns[flow->direction & 1];
    *due_ns =
        (*due_ns > flow->seen_ns ? *due_ns : flow->seen_ns) + steps * (NS_PER_S / SEARCH_STEPS_PER_SECOND);
}

/* Fills in `found`, and returns the SUMMARY_ flags; or -1 without a policy. */
__noinline int search_policy(__u32 index, const struct flow_key *key, const struct flow *flow,
                             struct matches *found)
{
    struct search search = {.policy = bpf_map_lookup_elem(&policies, &index)};
    if (!search.policy || !key || !flow || !found)
        return -1;
    const struct policy_rule *summary = find_numbered(&search, PART_SUMMARY, 0);
    if (!summary)
        return -1;
    search.protocol = key->protocol == IPPROTO_ICMPV6 ? IPPROTO_ICMP : key->protocol;
    if (has_ports(key->protocol))
        search.port = bpf_ntohs(flow->direction == EGRESS ? key->peer_port : key->own_port);
    search.key =
        (struct policy_key){POLICY_PART_BITS + ADDRESS_BITS,
                            (is_mapped(&key->peer) ? PART_IPV4 : PART_IPV6) + flow->direction, key->peer};
    charge_search(index, flow, bpf_loop(POLICY_ENTRIES_MAX, follow_chain, &search, 0));
    if (summary->id & SUMMARY_NAMES && flow->direction == EGRESS)
        consider_names(&search, index, key, flow);
    *found = search.found;
    return summary->id & 0xffff;
}

static __always_inline bool is_node_address(const struct address *address)
{
    struct node_key key = {ADDRESS_BITS, *address};
    return bpf_map_lookup_elem(&node, &key) != NULL;
}

enum { NO_SOCKET = 0, DIALLED_SOCKET = BPF_TCP_MAX_STATES };

static __always_inline int look_up_socket(struct __sk_buff *skb, const struct zone_entry *zone, __u8 protocol,
                                          struct bpf_sock_tuple *tuple, __u32 size)
{
    bool is_tcp = protocol == IPPROTO_TCP;
    struct bpf_sock *socket = is_tcp ? bpf_skc_lookup_tcp(skb, tuple, size, zone->node_namespace, 0)
                                     : bpf_sk_lookup_udp(skb, tuple, size, zone->node_namespace, 0);
    if (!socket)
        return NO_SOCKET;
    int state = is_tcp ? (int)socket->state : BPF_TCP_LISTEN;
    struct bpf_sock *full = bpf_sk_fullsock(socket);
    if (full && full->priority == DIAL_PRIORITY)
        state = DIALLED_SOCKET;
    bpf_sk_release(socket);
    return state;
}

/* The state of the node's socket that would get this flow's packets, were they not translated. That tells a
 * service of the node from a hostPort or NodePort, which has none. */
__noinline int node_socket_state(struct __sk_buff *skb, const struct zone_entry *zone,
                                 const struct flow_key *key)
{
    if (!zone || !key)
        return BPF_TCP_LISTEN;
    struct bpf_sock_tuple tuple = {0};
    if (is_mapped(&key->peer)) {
        tuple.ipv4.saddr = key->own.words[3], tuple.ipv4.daddr = key->peer.words[3];
        tuple.ipv4.sport = key->own_port, tuple.ipv4.dport = key->peer_port;
        return look_up_socket(skb, zone, key->protocol, &tuple, sizeof tuple.ipv4);
    }
    __builtin_memcpy(tuple.ipv6.saddr, &key->own, sizeof key->own);
    __builtin_memcpy(tuple.ipv6.daddr, &key->peer, sizeof key->peer);
    tuple.ipv6.sport = key->own_port, tuple.ipv6.dport = key->peer_port;
    return look_up_socket(skb, zone, key->protocol, &tuple, sizeof tuple.ipv6);
}

static __always_inline __u32 guard_node(struct __sk_buff *skb, const struct zone_entry *zone,
                                        const struct flow_key *key, struct flow *flow)
{
    if (is_link_local(&key->peer))
        return REASON_LINK_LOCAL;
    if (!is_node_address(&key->peer) || key->protocol == IPPROTO_ICMP || key->protocol == IPPROTO_ICMPV6)
        return 0;
    flow->is_watched = true;
    bool can_be_looked_up = key->protocol == IPPROTO_TCP || key->protocol == IPPROTO_UDP;
    return can_be_looked_up && node_socket_state(skb, zone, key) == NO_SOCKET ? 0 : REASON_NODE_SERVICE;
}

/* As kubelet's probes are. What the node only passes on under its own address has no socket there. */
static __always_inline bool is_opened_by_node(struct __sk_buff *skb, const struct zone_entry *zone,
                                              const struct flow_key *key)
{
    if (key->protocol != IPPROTO_TCP || !is_node_address(&key->peer))
        return false;
    int state = node_socket_state(skb, zone, key);
    return state != NO_SOCKET && state != BPF_TCP_LISTEN && state != DIALLED_SOCKET;
}

static __always_inline __u32 find_objection(struct __sk_buff *skb, const struct zone_entry *zone,
                                            const struct flow_key *key, struct flow *flow,
                                            const struct matches *found, __u32 summary)
{
    bool goes_out = flow->direction == EGRESS, to_resolver = found->allowing[LAYER_RESOLVER];
    __u32 reason = 0;
    if (goes_out && !to_resolver && !found->allowing[LAYER_ACCESS] &&
        (reason = guard_node(skb, zone, key, flow)))
        return reason;
    if ((reason = found->denying[LAYER_NODE] ?: found->denying[LAYER_POD]))
        return reason;
    if (summary & SUMMARY_LISTS(LAYER_NODE, !goes_out) && !found->allowing[LAYER_NODE])
        return REASON_NODE_LIST;
    if (summary & SUMMARY_LISTS(LAYER_POD, !goes_out) && !found->allowing[LAYER_POD] && !to_resolver)
        return REASON_POD_LIST;
    /* Incoming too, or a late answer would open a flow to the resolver past the name filter. */
    if (!(summary & SUMMARY_NAMES) || key->peer_port != bpf_htons(DNS_PORT))
        return 0;
    flow->is_diverted = true;
    return to_resolver ? 0 : REASON_OTHER_RESOLVER;
}

/* Returns whether it is allowed. `flow` has its direction, and gets the rest of the verdict. */
__noinline int judge(struct __sk_buff *skb, const struct zone_entry *zone, const struct flow_key *key,
                     struct flow *flow)
{
    if (!zone || !key || !flow)
        return false;
    struct matches found = {0};
    int summary = search_policy(skb->ifindex, key, flow, &found);
    flow->is_watched = flow->is_diverted = false;
    __u32 objection = summary < 0 ? REASON_NODE_LIST : find_objection(skb, zone, key, flow, &found, summary);
    if (objection && flow->direction == INGRESS && is_opened_by_node(skb, zone, key)) {
        flow->decided_by = REASON_FROM_NODE;
    } else if (objection) {
        flow->decided_by = objection;
        return false;
    } else {
        flow->decided_by = found.allowing[LAYER_POD]
                               ?: found.allowing[LAYER_RESOLVER] ?: found.allowing[LAYER_NODE] ?: found.allowing[LAYER_ACCESS];
    }
    flow->allowed_by[LAYER_NODE] = found.allowing[LAYER_NODE];
    flow->allowed_by[LAYER_POD] = found.allowing[LAYER_POD];
    flow->generation = zone->generation;
    return true;
}
