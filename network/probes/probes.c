#include "network/probes/probes.h"

#include <netinet/tcp.h>

#include "lib/message.h"
#include "network/probes/http.h"
#include "network/probes/tls.h"

static bool is_opening(const struct frame *frame)
{
    return (frame->tcp_flags & (TH_SYN | TH_ACK)) == TH_SYN;
}

static void forget(struct probe *probe)
{
    conversation_free(probe->conversation);
    *probe = (struct probe){0};
}

static bool is_tcp(struct frame *frame)
{
    return frame_parse(frame) && frame->protocol == IPPROTO_TCP;
}

static struct tcp_ends ends_of(const struct frame *frame, bool is_from_zone)
{
    return is_from_zone ? (struct tcp_ends){frame->destination, frame->source, frame->destination_port,
                                            frame->source_port}
                        : (struct tcp_ends){frame->source, frame->destination, frame->source_port,
                                            frame->destination_port};
}

static struct probe *find(struct probes *probes, const struct frame *frame, const struct tcp_ends *ends)
{
    for (struct probe *each = probes->known; each < probes->known + PROBES_KEPT; each++) {
        if (!ends->port || memcmp(&each->ends, ends, sizeof *ends) != 0)
            continue;
        if (!is_opening(frame))
            return each;
        /* The port may have passed to another process. */
        forget(each);
    }
    return NULL;
}

static struct probe *add(struct probes *probes, const struct tcp_ends *ends)
{
    struct probe *probe = &probes->known[probes->count++ % PROBES_KEPT];
    forget(probe);
    probe->ends = *ends;
    return probe;
}

/* The part of its payload that comes next in the stream. What follows a gap will be sent again. */
static size_t take_news(struct probe *probe, const struct frame *frame, const uint8_t **news)
{
    size_t repeated = MIN(probe->sequence - frame->sequence, frame->payload_size);
    *news = frame->wire.bytes + frame->payload + repeated;
    probe->sequence += (uint32_t)(frame->payload_size - repeated);
    return frame->payload_size - repeated;
}

/* What an HTTPS probe gets cannot be seen, so it is tried before the zone falls asleep. */
static bool overlook_request(const struct probes *probes, struct probe *probe, const struct frame *frame)
{
    const uint8_t *request = frame->wire.bytes + frame->payload;
    size_t size = frame->payload_size;
    bool is_http = size <= PROBE_REQUEST_MAX && http_is_whole(request, size) && http_is_probe(request, size);
    probe->stage = is_http                                         ? AWAITS_STATUS
                   : bytes_begin_with(request, size, GRPC_PREFACE) ? AWAITS_SERVING
                                                                   : AWAITS_NOTHING;
    return probe->stage != AWAITS_NOTHING ||
           (bytes_begin_with(request, size, TLS_HELLO) && !probes->terms->tls_is_use);
}

static bool overlook_answer(struct probe *probe, const struct frame *frame)
{
    const uint8_t *news = NULL;
    size_t size = take_news(probe, frame, &news);
    /* A gRPC server may speak first. */
    if (probe->stage == AWAITS_REQUEST || probe->stage == AWAITS_SERVING)
        grpc_read(&probe->server, news, size);
    if (probe->stage == AWAITS_STATUS && size) {
        probe->stage = AWAITS_NOTHING;
        return http_has_passed(news, size);
    }
    if (probe->stage == AWAITS_SERVING && probe->server.has_ended) {
        probe->stage = AWAITS_NOTHING;
        return grpc_says_serving(&probe->server);
    }
    return true;
}

bool probes_overlook(struct probes *probes, struct frame *frame, bool is_from_zone)
{
    if (!is_tcp(frame) || (is_from_zone && is_opening(frame)))
        return false;
    struct tcp_ends ends = ends_of(frame, is_from_zone);
    struct probe *probe = find(probes, frame, &ends);
    if (!probe && !probes->is_kubelets(&ends, probes->context))
        return false;
    /* One that began before the watch cannot be judged, but the next will be. */
    if (!probe && !is_opening(frame))
        return true;
    probe = probe ?: add(probes, &ends);
    probe->is_under_way =
        is_opening(frame) || (probe->is_under_way && !(frame->tcp_flags & (TH_FIN | TH_RST)));
    if (probe->stage == AWAITS_HANDSHAKE && is_from_zone && frame->tcp_flags & TH_SYN) {
        probe->stage = AWAITS_REQUEST;
        probe->sequence = frame->sequence + 1;
    } else if (is_from_zone ? !overlook_answer(probe, frame)
                            : probe->stage == AWAITS_REQUEST && frame->payload_size &&
                                  !overlook_request(probes, probe, frame)) {
        return false;
    }
    return probe->stage == AWAITS_REQUEST || probe->stage == AWAITS_NOTHING ||
           !(frame->tcp_flags & (TH_FIN | TH_RST));
}

bool probes_are_under_way(const struct probes *probes)
{
    bool are_under_way = false;
    for (size_t i = 0; i < PROBES_KEPT; i++)
        are_under_way |= probes->known[i].is_under_way;
    return are_under_way;
}

static unsigned reset(struct probe *probe, struct frame *frame)
{
    conversation_free(pointer_take(probe->conversation));
    frame_answer(frame, TH_ACK | TH_RST, probe->own_sequence, probe->sequence, &(struct byte_queue){0});
    probe->stage = AWAITS_NOTHING;
    return PROBE_ANSWER;
}

/* An answer is not sent again, since the way to kubelet loses nothing. */
static unsigned converse(struct probes *probes, struct probe *probe, struct frame *frame)
{
    const uint8_t *news = NULL;
    size_t size = take_news(probe, frame, &news);
    scoped(byte_queue_clear) struct byte_queue reply = {0};
    probe->conversation = probe->conversation ?: conversation_new(probe->ends.zone_port, probes->terms);
    enum conversation_outcome outcome =
        size ? conversation_hear(probe->conversation, news, size, &reply) : CONVERSATION_GOES_ON;
    if (outcome != CONVERSATION_GOES_ON && !probes->new_https)
        probes->new_https = conversation_new_probe(probe->conversation);
    if (outcome == CONVERSATION_FAILED || reply.size > FRAME_ANSWER_MAX)
        return reset(probe, frame) | PROBE_WAKE;
    frame_answer(frame, TH_ACK, probe->own_sequence, probe->sequence, &reply);
    probe->own_sequence += (uint32_t)reply.size;
    return PROBE_ANSWER | (outcome == CONVERSATION_REDIRECTED ? PROBE_WAKE : 0);
}

/* Of a connection that the zone itself has accepted. Its data may be a hook's. */
static unsigned answer_older(struct frame *frame)
{
    if (!(frame->tcp_flags & TH_FIN))
        return frame->payload_size ? PROBE_WAKE : 0;
    frame_answer(frame, TH_RST, frame->acknowledged, 0, &(struct byte_queue){0});
    return PROBE_ANSWER;
}

unsigned probes_answer(struct probes *probes, struct frame *frame)
{
    if (!is_tcp(frame))
        return PROBE_WAKE;
    struct tcp_ends ends = ends_of(frame, false);
    struct probe *probe = find(probes, frame, &ends);
    if (!probe && !probes->is_kubelets(&ends, probes->context))
        return PROBE_WAKE;
    if (!probe && !is_opening(frame))
        return answer_older(frame);
    if (!probe) {
        probe = add(probes, &ends);
        probe->sequence = frame->sequence + 1;
        frame_answer(frame, TH_SYN | TH_ACK, probe->own_sequence++, probe->sequence, &(struct byte_queue){0});
        return PROBE_ANSWER;
    }
    if (frame->tcp_flags & TH_FIN)
        return reset(probe, frame);
    if (frame->payload_size)
        return probe->stage == AWAITS_NOTHING ? reset(probe, frame) : converse(probes, probe, frame);
    return 0;
}

void probes_free(struct probes *probes)
{
    for (size_t i = 0; i < PROBES_KEPT; i++)
        forget(&probes->known[i]);
    message_free(pointer_take(probes->new_https));
}
