/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* What the filter and zone-net share. Running zones keep these maps across a restart of zone-net, so a change
 * of them needs a new FILTER_LAYOUT. */
#pragma once

#include <linux/types.h>

#define FILTER_LAYOUT "1"

enum {
    FILTERED_ZONES_MAX = 4096,
    OWN_ADDRESSES_MAX = 8,
    NODE_ADDRESSES_MAX = 65536,
    POLICY_ENTRIES_MAX = 65536,
    LEARNT_ADDRESSES_MAX = 4096,
    LEASES_PER_ADDRESS = 8,
    RECORD_RING_BYTES = 1 << 20,
    RECORDS_PER_SECOND = 1000, /* of one zone */
    FREE_SEARCH_STEPS = 16,
    SEARCH_STEPS_PER_SECOND = 2000000, /* of one zone, in each direction */
    DNS_PORT = 53,
    DIAL_PRIORITY = 0x48450000, /* labels the sockets of dials; a mark could change their routes */
};

/* IPv4 is mapped, as ::ffff:a.b.c.d. */
struct address {
    __be32 words[4];
};

enum direction { EGRESS, INGRESS };

/* The key of `zones` and the other maps by zone is the index of its interface, which zone-net makes unique.
 */
struct zone_entry {
    __u8 uuid[16];
    __u8 mac[6];
    __u8 is_quarantined;
    __u8 address_count;
    __u32 generation;     /* of its policy, from 1; a flow from an earlier one is judged again */
    __u32 node_namespace; /* the id by which the zone's namespace knows the node's */
    __u64 packet_cost_ns; /* 0 without a limit */
    __u64 denial_cost_ns; /* likewise; a minute's worth of them raises an alarm */
    __u32 alarms_at_forgery, unused;
    struct address addresses[OWN_ADDRESSES_MAX];
};

/* Only the filter writes these. */
struct meters {
    __u64 packet_due_ns[2], search_due_ns[2], record_due_ns, denial_due_ns, swept_ns;
    __u64 bytes[2], packets[2]; /* that passed */
    __u64 denied_packets;
    __u64 lost_records;
    __u32 alarm;            /* what decided about the packet that raised it */
    __u32 alarm_generation; /* the zone is cut off for as long as this is its policy's */
};

/* What decided about a flow: one of these, or the id of a rule. */
enum reason {
    REASON_DEFAULT,
    REASON_FROM_NODE,
    REASON_FORGED_MAC,
    REASON_FORGED_ADDRESS,
    REASON_FORGED_NEIGHBOUR,
    REASON_FORGED_ROUTER,
    REASON_FORGED_DHCP,
    REASON_MALFORMED,
    REASON_NOT_IP,
    REASON_OPTIONS,
    REASON_FRAGMENT,
    REASON_UNRELATED,
    REASON_LINK_LOCAL,
    REASON_NODE_SERVICE,
    REASON_NODE_LIST,
    REASON_POD_LIST,
    REASON_OTHER_RESOLVER,
    REASON_TABLE_FULL,
    REASON_PACKET_RATE,
    REASON_SEARCHES,
    REASON_QUARANTINE,
    REASON_COUNT,
};

#define IS_FORGERY(reason) ((reason) >= REASON_FORGED_MAC && (reason) <= REASON_FORGED_DHCP)
#define IS_BY_POLICY(reason) \
    ((reason) >= REASON_COUNT || ((reason) >= REASON_LINK_LOCAL && (reason) <= REASON_OTHER_RESOLVER))

enum layer {
    LAYER_NODE,
    LAYER_POD,
    LAYER_ACCESS,   /* lifts the guards of the node and of link-local addresses */
    LAYER_RESOLVER, /* likewise, and says who may teach names */
    LAYER_COUNT,
};
enum { LISTING_LAYERS = LAYER_POD + 1 };

/* A zone's policy is one prefix trie, so that it is replaced in one step. */
enum policy_part {
    PART_IPV4,                 /* plus a direction: the first rule for addresses in a range */
    PART_IPV6 = PART_IPV4 + 2, /* likewise */
    PART_NEXT = PART_IPV6 + 2, /* by number: the further ones, on through those of the enclosing ranges */
    PART_NAME,                 /* by id: a rule that allows a name */
    PART_SUMMARY,              /* its `id` holds the SUMMARY_ flags */
};

enum { POLICY_PART_BITS = 32, ADDRESS_BITS = 128 };
struct policy_key {
    __u32 bits;
    __u32 part;
    struct address address;
};

struct policy_rule {
    __u32 id, next;
    __u16 first_port, last_port; /* 0 for any */
    __u8 protocol;               /* 0 for any; IPPROTO_ICMP for both families' */
    __u8 layer, denies, unused;
};

#define SUMMARY_LISTS(layer, direction) (1U << ((layer)*2 + (direction))) /* so all else is denied */
#define SUMMARY_NAMES (1U << 8)

struct node_key {
    __u32 bits;
    struct address address;
};

/* An address that the resolver gave for an allowed name. */
struct learnt {
    struct lease {
        __u64 until_ns;
        __u32 rule, unused;
    } leases[LEASES_PER_ADDRESS];
    char name[256]; /* the latest */
};

struct flow_key {
    struct address own, peer;
    __be16 own_port, peer_port; /* the first holds an echo's id, and both a fragmented packet's */
    __u8 protocol;
    __u8 fragments; /* 0, or 1 plus their direction: it admits the rest of a packet, and is no flow */
    __u16 unused;
};

/* A flow that is no longer allowed stays, or its peer's next packet would open it again from that side. */
enum flow_stage { FLOW_OPENED, FLOW_ANSWERED, FLOW_CONFIRMED, FLOW_CLOSED, FLOW_REVOKED };

struct flow {
    __u64 opened_ns, seen_ns;
    __u64 bytes[2], packets[2];
    __u32 generation;
    __u32 decided_by;
    __u32 allowed_by[LISTING_LAYERS];
    __u8 direction, stage;
    __u8 finished[2];
    __u8 is_watched;  /* it goes to the node, where a service may yet begin to listen */
    __u8 is_diverted; /* its packets go through the name filter */
    __u16 unused;
};

/* How long it is kept without a packet, much as Linux's connection tracking has it. */
static inline __u64 flow_lifetime_seconds(const struct flow_key *key, const struct flow *flow,
                                          _Bool table_is_full)
{
    enum { TCP = 6 };
    if (flow->stage == FLOW_REVOKED)
        return key->protocol == TCP ? 1200 : 180; /* TCP repeats itself for a quarter of an hour */
    if (flow->stage == FLOW_CLOSED)
        return table_is_full ? 0 : 10;
    if (flow->stage != FLOW_CONFIRMED)
        return !table_is_full ? 60 : flow->direction == EGRESS ? 5 : 0;
    if (key->protocol != TCP)
        return 180;
    return flow->finished[EGRESS] || flow->finished[INGRESS] ? 3600 : 5 * 24 * 3600;
}

enum record_kind { RECORD_OPENED, RECORD_ENDED, RECORD_DENIED, RECORD_ALARM };

struct flow_record {
    __u8 uuid[16];
    struct flow_key key;
    struct flow flow;
    __u32 kind, unused;
};
