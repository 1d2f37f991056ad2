#include "network/probes.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>

#define EMPTY_BODY "Content-Length: 0\r\nConnection: close\r\n\r\n"
enum { TARGET_MAX = 400 };

static bool is_opening(const struct frame *frame)
{
    return (frame->tcp_flags & (TH_SYN | TH_ACK)) == TH_SYN;
}

static struct probe *find(struct probes *probes, struct frame *frame, bool is_from_zone)
{
    if (!frame_parse(frame) || frame->protocol != IPPROTO_TCP)
        return NULL;
    struct probe peer = {is_from_zone ? frame->destination : frame->source,
                         is_from_zone ? frame->destination_port : frame->source_port,
                         is_from_zone ? frame->source_port : frame->destination_port, false};
    struct probe *found = NULL;
    for (struct probe *each = probes->known; each < probes->known + PROBES_KEPT; each++)
        if (each->port && each->port == peer.port && each->zone_port == peer.zone_port &&
            IN6_ARE_ADDR_EQUAL(&each->address, &peer.address))
            found = each;
    if (!is_opening(frame))
        return found;
    /* The port may have passed to another process. */
    if (found)
        found->port = 0;
    if (is_from_zone || !probes->is_kubelets(frame, probes->context))
        return NULL;
    found = &probes->known[probes->count++ % PROBES_KEPT];
    *found = peer;
    return found;
}

static const char *payload_of(const struct frame *frame)
{
    return (const char *)frame->wire.bytes + frame->payload;
}

static bool begins_with(const struct frame *frame, const char *text)
{
    return frame->payload_size >= strlen(text) && memcmp(payload_of(frame), text, strlen(text)) == 0;
}

static bool is_http_probe(const struct frame *frame)
{
    static const char agent[] = "\r\nUser-Agent: kube-probe/";
    return begins_with(frame, "GET ") && memmem(payload_of(frame), frame->payload_size, agent, strlen(agent));
}

static bool has_passed(const struct frame *frame)
{
    return begins_with(frame, "HTTP/1.1 2") || begins_with(frame, "HTTP/1.0 2") ||
           begins_with(frame, "HTTP/1.1 3") || begins_with(frame, "HTTP/1.0 3");
}

bool probes_overlook(struct probes *probes, struct frame *frame, bool is_from_zone)
{
    struct probe *probe = find(probes, frame, is_from_zone);
    if (!probe)
        return false;
    if (is_opening(frame) || (is_from_zone && frame->tcp_flags & TH_SYN)) {
        probe->awaits_answer = !is_from_zone;
    } else if (frame->payload_size && !is_from_zone) {
        return probe->awaits_answer = is_http_probe(frame);
    } else if (frame->payload_size && probe->awaits_answer) {
        probe->awaits_answer = false;
        return has_passed(frame);
    }
    return !(probe->awaits_answer && frame->tcp_flags & (TH_FIN | TH_RST));
}

/* A hook follows the redirection, and meets the zone itself. */
static bool send_back(struct frame *frame)
{
    const char *target = payload_of(frame) + strlen("GET ");
    const char *end =
        begins_with(frame, "GET /") ? memchr(target, ' ', frame->payload_size - strlen("GET ")) : NULL;
    if (!end || end - target > TARGET_MAX)
        return false;
    scoped_free char *text =
        xasprintf("HTTP/1.1 307 Waking\r\nLocation: %.*s\r\n" EMPTY_BODY, (int)(end - target), target);
    frame_answer(frame, TH_ACK | TH_FIN, text);
    return true;
}

unsigned probes_answer(struct probes *probes, struct frame *frame)
{
    if (!find(probes, frame, false))
        return PROBE_WAKE;
    if (is_opening(frame)) {
        frame_answer(frame, TH_SYN | TH_ACK, "");
    } else if (is_http_probe(frame)) {
        frame_answer(frame, TH_ACK | TH_FIN, "HTTP/1.1 200 Asleep\r\n" EMPTY_BODY);
    } else if (frame->payload_size) {
        if (!send_back(frame))
            frame_answer(frame, TH_ACK | TH_RST, "");
        return PROBE_ANSWER | PROBE_WAKE;
    } else if (frame->tcp_flags & TH_FIN) {
        frame_answer(frame, TH_ACK | TH_RST, "");
    } else {
        return 0;
    }
    return PROBE_ANSWER;
}
