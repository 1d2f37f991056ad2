/* SPDX-License-Identifier: GPL-2.0 */
/* Reads a frame's headers. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "network/bpf/maps.h"

enum { EXTENSION_HEADERS_MAX = 4, TCP_HEADER = 20, LEAST_HEADER = 8 };
enum { TCP_FIN = 1, TCP_SYN = 2, TCP_RST = 4, TCP_ACK = 16 };
enum { IPV4_MORE_FRAGMENTS = 0x2000, IPV4_OFFSET = 0x1fff, IPV6_MORE_FRAGMENTS = 1, IPV6_OFFSET = 0xfff8 };
enum { ICMP4_ECHO_REPLY = 0, ICMP4_ECHO = 8, ICMP6_ECHO = 128, ICMP6_ECHO_REPLY = 129 };

struct packet {
    struct address source, destination;
    __be16 source_port, destination_port;
    __u32 payload;     /* where the transport header starts */
    __u32 fragment_id; /* these three are 0 in a whole packet */
    __u16 fragment_offset;
    bool more_fragments;
    bool has_options, is_ipv6;
    __u8 protocol, tcp_flags, icmp_type;
};

static __always_inline bool is_from_zone(const struct __sk_buff *skb)
{
    return skb->ingress_ifindex == skb->ifindex;
}

/* Past its first bytes, a zone's frame is still in the zone's own memory, and could change after a check. So
 * what is read is made the root zone's first. */
static __always_inline bool read_frame(struct __sk_buff *skb, __u32 offset, void *to, __u32 size)
{
    __u64 start = skb->data, end = skb->data_end;
    if (end - start < offset + size && is_from_zone(skb) && bpf_skb_pull_data(skb, offset + size) < 0)
        return false;
    return bpf_skb_load_bytes(skb, offset, to, size) == 0;
}

static __always_inline struct address mapped(__be32 ipv4)
{
    return (struct address){{0, 0, bpf_htonl(0xffff), ipv4}};
}

static __always_inline bool is_mapped(const struct address *address)
{
    return !(address->words[0] | address->words[1] | (address->words[2] ^ bpf_htonl(0xffff)));
}

static __always_inline bool is_same_address(const struct address *a, const struct address *b)
{
    return !((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1]) | (a->words[2] ^ b->words[2]) |
             (a->words[3] ^ b->words[3]));
}

static __always_inline bool is_fragment(const struct packet *packet)
{
    return packet->fragment_offset || packet->more_fragments;
}

static __always_inline bool is_icmp(const struct packet *packet)
{
    return packet->protocol == (packet->is_ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP);
}

static __always_inline bool is_echo(const struct packet *packet)
{
    return is_icmp(packet) && packet->icmp_type == (packet->is_ipv6 ? ICMP6_ECHO : ICMP4_ECHO);
}

static __always_inline bool is_echo_reply(const struct packet *packet)
{
    return is_icmp(packet) && packet->icmp_type == (packet->is_ipv6 ? ICMP6_ECHO_REPLY : ICMP4_ECHO_REPLY);
}

static __always_inline bool has_ports(__u8 protocol)
{
    return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP;
}

/* These return 0, or the reason to drop it. `end` gets the offset past the packet. */
static __always_inline __u32 parse_ipv4(struct __sk_buff *skb, __u32 offset, struct packet *packet,
                                        __u32 *end)
{
    struct iphdr ip;
    if (!read_frame(skb, offset, &ip, sizeof ip) || ip.version != 4 || ip.ihl < 5)
        return REASON_MALFORMED;
    packet->source = mapped(ip.saddr), packet->destination = mapped(ip.daddr);
    packet->protocol = ip.protocol;
    packet->payload = offset + ip.ihl * 4;
    packet->has_options = ip.ihl > 5;
    packet->fragment_offset = (bpf_ntohs(ip.frag_off) & IPV4_OFFSET) * 8;
    packet->more_fragments = bpf_ntohs(ip.frag_off) & IPV4_MORE_FRAGMENTS;
    packet->fragment_id = ip.id;
    *end = offset + bpf_ntohs(ip.tot_len);
    return 0;
}

static __always_inline bool is_extension(__u8 protocol)
{
    return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_DSTOPTS || protocol == IPPROTO_FRAGMENT ||
           protocol == IPPROTO_ROUTING;
}

static __always_inline __u32 parse_ipv6(struct __sk_buff *skb, __u32 offset, struct packet *packet,
                                        __u32 *end)
{
    struct ipv6hdr ip;
    if (!read_frame(skb, offset, &ip, sizeof ip) || ip.version != 6)
        return REASON_MALFORMED;
    __builtin_memcpy(&packet->source, &ip.saddr, sizeof ip.saddr);
    __builtin_memcpy(&packet->destination, &ip.daddr, sizeof ip.daddr);
    packet->protocol = ip.nexthdr;
    packet->payload = offset + sizeof ip;
    *end = packet->payload + bpf_ntohs(ip.payload_len);
    if (is_mapped(&packet->source) || is_mapped(&packet->destination))
        return REASON_MALFORMED;
    for (int i = 0; i < EXTENSION_HEADERS_MAX && is_extension(packet->protocol); i++) {
        struct {
            __u8 next, length;
            __be16 fragment;
            __be32 id;
        } header;
        /* A route would hide the last destination. */
        if (packet->protocol == IPPROTO_ROUTING)
            return REASON_OPTIONS;
        if (!read_frame(skb, packet->payload, &header, sizeof header))
            return REASON_MALFORMED;
        bool fragments = packet->protocol == IPPROTO_FRAGMENT;
        packet->has_options = true;
        packet->protocol = header.next;
        packet->payload += fragments ? 8 : (header.length + 1) * 8;
        if (fragments) {
            packet->fragment_offset = bpf_ntohs(header.fragment) & IPV6_OFFSET;
            packet->more_fragments = bpf_ntohs(header.fragment) & IPV6_MORE_FRAGMENTS;
            packet->fragment_id = header.id;
            break;
        }
    }
    return is_extension(packet->protocol) ? REASON_OPTIONS : 0;
}

/* Of the packet at `offset`. One that an ICMP error quotes is cut short. Not static, so verified only once.
 */
__noinline int parse_packet(struct __sk_buff *skb, __u32 offset, struct packet *packet)
{
    if (!packet)
        return REASON_MALFORMED;
    __u32 end = 0;
    __u32 reason =
        packet->is_ipv6 ? parse_ipv6(skb, offset, packet, &end) : parse_ipv4(skb, offset, packet, &end);
    if (reason)
        return reason;
    bool is_quoted = offset != ETH_HLEN;
    __u32 needed = packet->protocol == IPPROTO_TCP && !is_quoted ? TCP_HEADER : LEAST_HEADER;
    /* A later fragment must not rewrite the header by which the first was judged. */
    if (packet->fragment_offset)
        return packet->fragment_offset < needed ? REASON_FRAGMENT : 0;
    if (!has_ports(packet->protocol) && !is_icmp(packet) && packet->protocol != IPPROTO_IGMP)
        return 0;
    /* Segments that are merged to more than 64 KiB state no length. */
    if (end < packet->payload + needed && (is_from_zone(skb) || !skb->gso_size))
        return is_fragment(packet) ? REASON_FRAGMENT : REASON_MALFORMED;
    __be16 header[TCP_HEADER / 2] = {0};
    if (needed == TCP_HEADER ? !read_frame(skb, packet->payload, header, TCP_HEADER)
                             : !read_frame(skb, packet->payload, header, LEAST_HEADER))
        return REASON_MALFORMED;
    if (has_ports(packet->protocol)) {
        packet->source_port = header[0], packet->destination_port = header[1];
        packet->tcp_flags = bpf_ntohs(header[6]) & 0xff;
    } else {
        packet->icmp_type = bpf_ntohs(header[0]) >> 8;
        if (is_echo(packet) || is_echo_reply(packet))
            packet->source_port = packet->destination_port = header[2];
    }
    return 0;
}
