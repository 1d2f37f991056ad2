/* SPDX-License-Identifier: GPL-2.0 */
/* What no zone may send, whatever its rules. Each check returns 0, or the reason to drop the frame. */
#pragma once

#include "network/bpf/packet.h"

enum {
    ICMP4_UNREACHABLE = 3,
    ICMP4_REDIRECT = 5,
    ICMP4_ROUTER_ADVERTISEMENT = 9,
    ICMP4_TIME_EXCEEDED = 11,
    ICMP4_PARAMETER_PROBLEM = 12,
    IGMP_QUERY = 0x11,
    MLD_QUERY = 130,
    ND_ROUTER_SOLICITATION = 133,
    ND_ROUTER_ADVERTISEMENT = 134,
    ND_SOLICITATION = 135,
    ND_ADVERTISEMENT = 136,
    ND_REDIRECT = 137,
    MLD2_REPORT = 143,
    ND_OPTION_NONCE = 14,
    DHCP4_SERVER = 67,
    DHCP4_CLIENT = 68,
    DHCP6_CLIENT = 546,
    DHCP6_SERVER = 547,
};

static __always_inline bool is_same_mac(const __u8 *a, const __u8 *b)
{
    __u8 difference = 0;
    for (int i = 0; i < ETH_ALEN; i++)
        difference |= a[i] ^ b[i];
    return !difference;
}

__noinline int is_own_address(const struct zone_entry *zone, const struct address *address)
{
    for (int i = 0; zone && address && i < OWN_ADDRESSES_MAX && i < zone->address_count; i++)
        if (is_same_address(&zone->addresses[i], address))
            return true;
    return false;
}

static __always_inline __u32 check_arp(struct __sk_buff *skb, const struct zone_entry *zone,
                                       struct flow_key *shown)
{
    struct __attribute__((packed)) {
        __be16 hardware, protocol;
        __u8 hardware_size, protocol_size;
        __be16 operation;
        __u8 sender_mac[ETH_ALEN];
        __be32 sender;
        __u8 target_mac[ETH_ALEN];
        __be32 target;
    } arp;
    if (!read_frame(skb, ETH_HLEN, &arp, sizeof arp) || arp.protocol != bpf_htons(ETH_P_IP) ||
        arp.hardware_size != ETH_ALEN || arp.protocol_size != sizeof arp.sender)
        return REASON_MALFORMED;
    shown->own = mapped(arp.sender), shown->peer = mapped(arp.target);
    /* A probe has no sender, and whoever else probes for its target gives that address up. */
    bool is_honest = is_own_address(zone, arp.sender ? &shown->own : &shown->peer);
    return is_honest && is_same_mac(zone->mac, arp.sender_mac) ? 0 : REASON_FORGED_NEIGHBOUR;
}

/* Neighbour discovery and the reports of multicast groups, which belong to no flow. */
static __always_inline bool is_link_message(const struct packet *packet)
{
    if (packet->fragment_offset)
        return false;
    if (!packet->is_ipv6)
        return packet->protocol == IPPROTO_IGMP;
    return is_icmp(packet) && ((packet->icmp_type >= MLD_QUERY && packet->icmp_type <= ND_REDIRECT) ||
                               packet->icmp_type == MLD2_REPORT);
}

static __always_inline bool is_icmp_error(const struct packet *packet)
{
    if (!is_icmp(packet) || packet->fragment_offset)
        return false;
    return packet->is_ipv6
               ? packet->icmp_type < ICMP6_ECHO
               : packet->icmp_type == ICMP4_UNREACHABLE || packet->icmp_type == ICMP4_REDIRECT ||
                     packet->icmp_type == ICMP4_TIME_EXCEEDED || packet->icmp_type == ICMP4_PARAMETER_PROBLEM;
}

static __always_inline bool is_unspecified(const struct address *address)
{
    return !(address->words[0] | address->words[1] | address->words[2] | address->words[3]);
}

static __always_inline bool is_link_local(const struct address *address)
{
    return is_mapped(address) ? bpf_ntohl(address->words[3]) >> 16 == 0xa9fe
                              : bpf_ntohl(address->words[0]) >> 22 == 0xfe80 >> 6;
}

static __always_inline bool is_multicast(const struct address *address)
{
    return is_mapped(address) ? bpf_ntohl(address->words[3]) >> 28 == 0xe
                              : bpf_ntohl(address->words[0]) >> 24 == 0xff;
}

/* Linux sends at most one option: its MAC address, or a nonce. */
static __always_inline __u32 check_discovery(struct __sk_buff *skb, const struct zone_entry *zone,
                                             const struct packet *packet)
{
    struct address target = packet->source;
    __u32 options = packet->payload + LEAST_HEADER;
    if (packet->icmp_type != ND_ROUTER_SOLICITATION) {
        if (!read_frame(skb, options, &target, sizeof target))
            return REASON_MALFORMED;
        options += sizeof target;
    }
    bool claims_target = packet->icmp_type == ND_ADVERTISEMENT ||
                         (packet->icmp_type == ND_SOLICITATION && is_unspecified(&packet->source));
    if (claims_target && !is_own_address(zone, &target))
        return REASON_FORGED_NEIGHBOUR;
    struct {
        __u8 type, length, mac[ETH_ALEN];
    } option;
    if (skb->len == options)
        return 0;
    if (skb->len != options + sizeof option || !read_frame(skb, options, &option, sizeof option))
        return REASON_OPTIONS;
    return option.type == ND_OPTION_NONCE || is_same_mac(zone->mac, option.mac) ? 0 : REASON_FORGED_NEIGHBOUR;
}

static __always_inline __u32 check_link_message(struct __sk_buff *skb, const struct zone_entry *zone,
                                                const struct packet *packet)
{
    __u8 type = packet->icmp_type, hop_limit = 0;
    if (packet->is_ipv6 ? type == MLD_QUERY || type == ND_ROUTER_ADVERTISEMENT || type == ND_REDIRECT
                        : type == IGMP_QUERY)
        return REASON_FORGED_ROUTER;
    if (is_fragment(packet))
        return REASON_FRAGMENT;
    bool is_discovery = packet->is_ipv6 && type >= ND_ROUTER_SOLICITATION && type <= ND_ADVERTISEMENT;
    if (is_discovery)
        return packet->has_options ? REASON_OPTIONS : check_discovery(skb, zone, packet);
    /* No rule applies to a report, so it must not be able to leave the link. */
    __u32 field = packet->is_ipv6 ? offsetof(struct ipv6hdr, hop_limit) : offsetof(struct iphdr, ttl);
    bool stays = read_frame(skb, ETH_HLEN + field, &hop_limit, 1) && hop_limit == 1;
    return stays && is_multicast(&packet->destination) ? 0 : REASON_MALFORMED;
}

__noinline int check_sent_packet(struct __sk_buff *skb, const struct zone_entry *zone,
                                 const struct packet *packet)
{
    if (!zone || !packet)
        return REASON_MALFORMED;
    bool on_link = is_link_message(packet);
    if (!is_own_address(zone, &packet->source) && !(on_link && is_unspecified(&packet->source)))
        return REASON_FORGED_ADDRESS;
    if (on_link)
        return check_link_message(skb, zone, packet);
    if (!packet->is_ipv6 && packet->has_options)
        return REASON_OPTIONS;
    if (!packet->is_ipv6 && is_icmp(packet) &&
        (packet->icmp_type == ICMP4_REDIRECT || packet->icmp_type == ICMP4_ROUTER_ADVERTISEMENT))
        return REASON_FORGED_ROUTER;
    if (packet->protocol == IPPROTO_UDP &&
        (packet->source_port == bpf_htons(packet->is_ipv6 ? DHCP6_SERVER : DHCP4_SERVER) ||
         packet->destination_port == bpf_htons(packet->is_ipv6 ? DHCP6_CLIENT : DHCP4_CLIENT)))
        return REASON_FORGED_DHCP;
    return 0;
}
