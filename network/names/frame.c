#include "network/names/frame.h"

#include <net/ethernet.h>
#include <netinet/tcp.h>
#include <string.h>

#include "network/names/dns.h"

/* Offsets, since the headers lie unaligned. */
enum { IP = ETH_HLEN };
enum {
    V4_LENGTH = IP + 2,
    V4_FRAGMENT = IP + 6,
    V4_PROTOCOL = IP + 9,
    V4_SUM = IP + 10,
    V4_SOURCE = IP + 12,
    V4_OPTIONS = IP + 20
};
enum { V6_LENGTH = IP + 4, V6_NEXT = IP + 6, V6_SOURCE = IP + 8, V6_END = IP + 40, V6_FRAGMENT_SIZE = 8 };
enum { UDP_LENGTH = 4, UDP_SUM = 6, UDP_SIZE = 8 };
enum { TCP_SEQUENCE = 4, TCP_ACKNOWLEDGED = 8, TCP_OFFSET = 12, TCP_FLAGS = 13, TCP_SUM = 16, TCP_SIZE = 20 };

static bool is_ipv6(const struct frame *frame)
{
    return read_be16(frame->wire.bytes + offsetof(struct ether_header, ether_type)) == ETH_P_IPV6;
}

/* Returns where the packet ends. */
static size_t parse_ip(struct frame *frame)
{
    const uint8_t *bytes = frame->wire.bytes;
    if (!is_ipv6(frame)) {
        frame->source = address_of_ipv4(bytes + V4_SOURCE);
        frame->destination = address_of_ipv4(bytes + V4_SOURCE + sizeof(struct in_addr));
        frame->protocol = bytes[V4_PROTOCOL];
        frame->transport = IP + (bytes[IP] & 0x0fU) * 4;
        return IP + read_be16(bytes + V4_LENGTH);
    }
    memcpy(&frame->source, bytes + V6_SOURCE, sizeof frame->source);
    memcpy(&frame->destination, bytes + V6_SOURCE + sizeof frame->source, sizeof frame->destination);
    bool is_fragment = bytes[V6_NEXT] == IPPROTO_FRAGMENT;
    frame->protocol = bytes[is_fragment ? V6_END : V6_NEXT];
    frame->transport = V6_END + (is_fragment ? V6_FRAGMENT_SIZE : 0);
    return V6_END + read_be16(bytes + V6_LENGTH);
}

bool frame_parse(struct frame *frame)
{
    size_t end = MIN(parse_ip(frame), frame->size);
    if (frame->transport < V4_OPTIONS)
        return false;
    const uint8_t *transport = frame->wire.bytes + frame->transport;
    frame->source_port = read_be16(transport), frame->destination_port = read_be16(transport + 2);
    if (frame->protocol == IPPROTO_UDP) {
        frame->payload = frame->transport + UDP_SIZE;
        end = MIN(end, frame->transport + read_be16(transport + UDP_LENGTH));
    } else if (frame->protocol == IPPROTO_TCP && (transport[TCP_OFFSET] >> 4) * 4 >= TCP_SIZE) {
        frame->payload = frame->transport + (transport[TCP_OFFSET] >> 4) * 4UL;
        frame->sequence = read_be32(transport + TCP_SEQUENCE);
        frame->acknowledged = read_be32(transport + TCP_ACKNOWLEDGED);
        frame->tcp_flags = transport[TCP_FLAGS];
    } else {
        return false;
    }
    if (frame->payload > end)
        return false;
    /* What follows is not judged, and could become payload if the frame is split. */
    frame->size = end;
    frame->payload_size = end - frame->payload;
    return true;
}

static void write_be16(uint8_t *at, size_t value)
{
    at[0] = (uint8_t)(value >> 8), at[1] = (uint8_t)value;
}

static void swap_halves(uint8_t *bytes, size_t half)
{
    uint8_t first[sizeof(struct in6_addr)];
    memcpy(first, bytes, half);
    memcpy(bytes, bytes + half, half);
    memcpy(bytes + half, first, half);
}

static size_t sum_of(const uint8_t *bytes, size_t size)
{
    size_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += (size_t)bytes[i] << (i % 2 ? 0 : 8);
    return sum;
}

static void write_sum(uint8_t *field, const uint8_t *bytes, size_t size, size_t sum)
{
    write_be16(field, 0);
    for (sum += sum_of(bytes, size); sum > UINT16_MAX;)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    write_be16(field, sum == UINT16_MAX ? sum : ~sum); /* to UDP, 0 means none */
}

static uint8_t *addresses_of(struct frame *frame, size_t *size)
{
    *size = is_ipv6(frame) ? sizeof(struct in6_addr) : sizeof(struct in_addr);
    return frame->wire.bytes + (is_ipv6(frame) ? V6_SOURCE : V4_SOURCE);
}

static void turn(struct frame *frame)
{
    size_t address_size;
    uint8_t *addresses = addresses_of(frame, &address_size),
            *transport = frame->wire.bytes + frame->transport;
    swap_halves(frame->wire.bytes, ETH_ALEN);
    swap_halves(addresses, address_size);
    swap_halves(transport, sizeof(uint16_t));
    if (frame->protocol == IPPROTO_TCP)
        swap_halves(transport + TCP_SEQUENCE, sizeof(uint32_t));
}

static void set_lengths_and_sums(struct frame *frame, size_t payload_size)
{
    size_t address_size;
    uint8_t *bytes = frame->wire.bytes, *transport = bytes + frame->transport;
    const uint8_t *addresses = addresses_of(frame, &address_size);
    frame->size = frame->payload + payload_size;
    frame->wire.offloads = (struct virtio_net_hdr){0};
    size_t transport_size = frame->size - frame->transport;
    bool is_tcp = frame->protocol == IPPROTO_TCP;
    if (!is_tcp)
        write_be16(transport + UDP_LENGTH, transport_size);
    write_sum(transport + (is_tcp ? TCP_SUM : UDP_SUM), transport, transport_size,
              sum_of(addresses, 2 * address_size) + frame->protocol + transport_size);
    if (is_ipv6(frame)) {
        write_be16(bytes + V6_LENGTH, frame->size - V6_END);
        if (frame->transport > V6_END)
            write_be16(bytes + V6_END + 2, 0); /* no more fragments */
    } else {
        write_be16(bytes + V4_LENGTH, frame->size - IP);
        write_be16(bytes + V4_FRAGMENT, 0);
        write_sum(bytes + V4_SUM, bytes + IP, frame->transport - IP, 0);
    }
}

void frame_cut(struct frame *frame, size_t payload_size, bool turned)
{
    if (turned)
        turn(frame);
    if (frame->protocol == IPPROTO_TCP)
        frame->wire.bytes[frame->transport + TCP_FLAGS] = TH_RST;
    set_lengths_and_sums(frame, payload_size);
}

static void write_be32(uint8_t *at, uint32_t value)
{
    write_be16(at, value >> 16);
    write_be16(at + 2, value);
}

void frame_answer(struct frame *frame, uint8_t flags, uint32_t sequence, uint32_t acknowledged,
                  const struct byte_queue *payload)
{
    uint8_t *transport = frame->wire.bytes + frame->transport;
    turn(frame);
    write_be32(transport + TCP_SEQUENCE, sequence);
    write_be32(transport + TCP_ACKNOWLEDGED, acknowledged);
    transport[TCP_OFFSET] = TCP_SIZE / 4 << 4;
    transport[TCP_FLAGS] = flags;
    frame->payload = frame->transport + TCP_SIZE;
    size_t size = MIN(payload->size, FRAME_ANSWER_MAX);
    if (size)
        memcpy(frame->wire.bytes + frame->payload, byte_queue_front(payload), size);
    set_lengths_and_sums(frame, size);
}
