/* SPDX-License-Identifier: GPL-2.0 */
/* A zone's table of flows, and their records. The filter clears the table itself, so that it needs no daemon.
 */
#pragma once

#include "network/bpf/packet.h"

#define SWEEP_INTERVAL_NS (10 * NS_PER_S)
#define FULL_SWEEP_INTERVAL_NS (NS_PER_S / 10)

/* A bucket that holds `depth_ns` worth, and may go into debt. */
static __always_inline bool take_from_bucket(__u64 *due_ns, __u64 now, __u64 cost_ns, __u64 depth_ns)
{
    __u64 due = *due_ns > now ? *due_ns : now;
    if (due > now + depth_ns)
        return false;
    *due_ns = due + cost_ns;
    return true;
}

__noinline int report(const struct zone_entry *zone, struct meters *counts, const struct flow_key *key,
                      const struct flow *flow, __u32 kind)
{
    if (!zone || !counts || !key || !flow)
        return 0;
    struct flow_record *record = NULL;
    if (kind == RECORD_ALARM || take_from_bucket(&counts->record_due_ns, bpf_ktime_get_coarse_ns(),
                                                 NS_PER_S / RECORDS_PER_SECOND, NS_PER_S))
        record = bpf_ringbuf_reserve(&records, sizeof *record, 0);
    if (!record) {
        __sync_fetch_and_add(&counts->lost_records, 1);
        return 0;
    }
    __builtin_memcpy(record->uuid, zone->uuid, sizeof record->uuid);
    record->key = *key, record->flow = *flow, record->kind = kind, record->unused = 0;
    /* Waking zone-net costs more than the flow did, so it reads them when someone asks. */
    bool is_urgent =
        kind == RECORD_ALARM || bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) > RECORD_RING_BYTES / 4;
    bpf_ringbuf_submit(record, is_urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
    return 0;
}

static __always_inline bool has_lapsed(const struct flow_key *key, const struct flow *flow, __u64 now,
                                       bool is_full)
{
    return now >= flow->seen_ns + flow_lifetime_seconds(key, flow, is_full) * NS_PER_S;
}

static __always_inline void close_flow(const struct zone_entry *zone, struct meters *counts,
                                       const struct flow_key *key, struct flow *flow)
{
    if (flow->stage >= FLOW_CLOSED || key->fragments)
        return;
    flow->stage = FLOW_CLOSED;
    report(zone, counts, key, flow, RECORD_ENDED);
}

struct sweeping {
    const struct zone_entry *zone;
    struct meters *counts;
    __u64 now;
    bool is_full;
};

static long sweep_one(void *table, const struct flow_key *key, struct flow *flow, struct sweeping *sweeping)
{
    if (has_lapsed(key, flow, sweeping->now, sweeping->is_full)) {
        struct flow_key copy = *key; /* the verifier lets no function have the original */
        close_flow(sweeping->zone, sweeping->counts, &copy, flow);
        bpf_map_delete_elem(table, key);
    }
    return 0;
}

/* Returns whether there was room. */
static __noinline int insert_flow(__u32 index, const struct zone_entry *zone, struct meters *counts,
                                  const struct flow_key *key, const struct flow *flow)
{
    void *table = bpf_map_lookup_elem(&flows, &index);
    if (!table)
        return false;
    struct sweeping sweeping = {zone, counts, flow->seen_ns,
                                bpf_map_update_elem(table, key, flow, BPF_ANY) != 0};
    if (sweeping.now < counts->swept_ns + (sweeping.is_full ? FULL_SWEEP_INTERVAL_NS : SWEEP_INTERVAL_NS))
        return !sweeping.is_full;
    counts->swept_ns = sweeping.now;
    bpf_for_each_map_elem(table, sweep_one, &sweeping, 0);
    return !sweeping.is_full || bpf_map_update_elem(table, key, flow, BPF_ANY) == 0;
}

static __always_inline void advance_flow(const struct zone_entry *zone, struct meters *counts,
                                         const struct flow_key *key, struct flow *flow, __u8 tcp_flags,
                                         enum direction direction)
{
    if (flow->stage == FLOW_OPENED && direction != flow->direction)
        flow->stage = FLOW_ANSWERED;
    else if (flow->stage == FLOW_ANSWERED && direction == flow->direction && !(tcp_flags & TCP_SYN))
        flow->stage = FLOW_CONFIRMED;
    if (tcp_flags & TCP_FIN)
        flow->finished[direction] = true;
    if (tcp_flags & TCP_RST || (flow->finished[EGRESS] && flow->finished[INGRESS]))
        close_flow(zone, counts, key, flow);
}
