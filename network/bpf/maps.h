/* SPDX-License-Identifier: GPL-2.0 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "network/bpf/layout.h"

#define NS_PER_S 1000000000ULL

#define SPARSE_MAP(kind, key_type, value_type, entries) \
    __uint(type, kind); \
    __uint(map_flags, BPF_F_NO_PREALLOC); \
    __uint(max_entries, entries); \
    __uint(key_size, sizeof(key_type)); \
    __uint(value_size, sizeof(value_type))

#define PINNED __uint(pinning, LIBBPF_PIN_BY_NAME)

/* Each zone has a map of its own behind it, so that one which fills up holds no other zone back. */
#define MAP_FOR_EACH_ZONE(name, kind, key_type, value_type) \
    struct { \
        SPARSE_MAP(BPF_MAP_TYPE_HASH_OF_MAPS, __u32, __u32, FILTERED_ZONES_MAX); \
        PINNED; \
        __array( \
            values, struct { SPARSE_MAP(kind, key_type, value_type, 1); }); \
    } name SEC(".maps")

MAP_FOR_EACH_ZONE(flows, BPF_MAP_TYPE_HASH, struct flow_key, struct flow);
MAP_FOR_EACH_ZONE(policies, BPF_MAP_TYPE_LPM_TRIE, struct policy_key, struct policy_rule);
MAP_FOR_EACH_ZONE(learnt, BPF_MAP_TYPE_HASH, struct address, struct learnt);

struct {
    SPARSE_MAP(BPF_MAP_TYPE_HASH, __u32, struct zone_entry, FILTERED_ZONES_MAX);
    PINNED;
} zones SEC(".maps");

struct {
    SPARSE_MAP(BPF_MAP_TYPE_HASH, __u32, struct meters, FILTERED_ZONES_MAX);
    PINNED;
} meters SEC(".maps");

struct {
    SPARSE_MAP(BPF_MAP_TYPE_LPM_TRIE, struct node_key, __u8, NODE_ADDRESSES_MAX);
    PINNED;
} node SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, RECORD_RING_BYTES);
    PINNED;
} records SEC(".maps");
