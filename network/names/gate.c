#include "network/names/gate.h"

#include <netinet/tcp.h>
#include <string.h>

#include "lib/fingerprint.h"

enum { QUERIES_KEPT = 1024, CONNECTIONS_KEPT = 64, LENGTH_PREFIX = 2 };
enum { SENT_KEPT = 4096, RECEIVED_KEPT = LENGTH_PREFIX + UINT16_MAX };

/* One direction of a TCP connection, from `start` on. */
struct stream {
    uint32_t start;
    size_t size, judged;
};

struct connection {
    uint64_t ends; /* a fingerprint; 0 while it is free */
    bool is_answered;
    struct stream sent, received;
    uint8_t sent_bytes[SENT_KEPT], received_bytes[RECEIVED_KEPT];
};

/* The oldest of each makes room. Untouched memory costs nothing. */
struct gate {
    const struct gate_owner *owner;
    uint64_t queries[QUERIES_KEPT];
    size_t query_count, connection_count;
    struct connection connections[CONNECTIONS_KEPT];
    struct dns_answer answer;
};

struct gate *gate_new(const struct gate_owner *owner)
{
    struct gate *gate = xcalloc(1, sizeof *gate);
    gate->owner = owner;
    return gate;
}

static uint64_t print_ends(const struct frame *frame, bool is_sent)
{
    uint16_t port = is_sent ? frame->source_port : frame->destination_port;
    uint64_t print = fingerprint_add(FINGERPRINT_START, &port, sizeof port);
    print = fingerprint_add(print, is_sent ? &frame->source : &frame->destination, sizeof frame->source);
    return fingerprint_add(print, is_sent ? &frame->destination : &frame->source, sizeof frame->source) | 1;
}

static uint64_t print_query(const struct frame *frame, bool is_sent, const struct dns_question *question)
{
    uint64_t print = fingerprint_add(print_ends(frame, is_sent), &question->id, sizeof question->id);
    return fingerprint_add(print, question->name.text, strlen(question->name.text));
}

enum { ALLOWED = 0, UNREADABLE = -1 };

/* These two return that, or the enum dns_code to refuse it with. */
static int judge_query(struct gate *gate, const struct frame *frame, const uint8_t *message, size_t size,
                       struct dns_question *question)
{
    uint32_t decided_by = 0;
    if (!dns_read_question(message, size, question) || question->is_answer) {
        gate->owner->blocked(frame, true, "", REASON_MALFORMED);
        return UNREADABLE;
    }
    if (!policy_allows_query(gate->owner->policy, question->name.text, &decided_by)) {
        gate->owner->blocked(frame, true, question->name.text, decided_by);
        return DNS_NO_SUCH_NAME; /* on which a resolver goes on to the next domain that it searches */
    }
    gate->queries[gate->query_count++ % QUERIES_KEPT] = print_query(frame, true, question);
    return ALLOWED;
}

static bool was_asked(const struct gate *gate, uint64_t print)
{
    for (size_t i = 0; i < QUERIES_KEPT; i++)
        if (gate->queries[i] == print)
            return true;
    return false;
}

static int judge_answer(struct gate *gate, const struct frame *frame, const uint8_t *message, size_t size,
                        struct dns_question *question)
{
    const struct gate_owner *owner = gate->owner;
    const struct policy *policy = owner->policy;
    uint32_t decided_by = 0;
    if (!dns_read_question(message, size, question) || !question->is_answer ||
        !was_asked(gate, print_query(frame, false, question)))
        return UNREADABLE;
    struct dns_answer *answer = &gate->answer;
    dns_read_answer(message, size, question, answer);
    for (size_t i = 0; i < answer->alias_count; i++) {
        if (policy_allows_query(policy, answer->aliases[i].text, &decided_by) || decided_by < REASON_COUNT)
            continue;
        owner->blocked(frame, false, answer->aliases[i].text, decided_by);
        return DNS_NO_SUCH_NAME;
    }
    for (const struct placed_rule *placed = policy->rules; placed < policy->rules + policy->count; placed++) {
        for (size_t i = 0; rule_matches_name(&placed->rule, question->name.text) && i < answer->address_count;
             i++) {
            if (owner->learn(&answer->addresses[i], placed, question->name.text))
                continue;
            owner->blocked(frame, false, question->name.text, REASON_TABLE_FULL);
            return DNS_SERVER_FAILURE;
        }
    }
    return ALLOWED;
}

static enum gate_verdict pass_datagram(struct gate *gate, struct frame *frame, bool is_sent)
{
    uint8_t *message = frame->wire.bytes + frame->payload;
    struct dns_question question;
    /* It would be split into datagrams that were not judged. */
    if (is_sent && frame->wire.offloads.gso_type)
        return GATE_DROP;
    int code = is_sent ? judge_query(gate, frame, message, frame->payload_size, &question)
                       : judge_answer(gate, frame, message, frame->payload_size, &question);
    if (code <= ALLOWED)
        return !is_sent ? GATE_TO_ZONE : code == ALLOWED ? GATE_TO_RESOLVER : GATE_DROP;
    dns_refuse(message, code);
    frame_cut(frame, question.end, is_sent);
    return GATE_TO_ZONE;
}

/* Fails if it leaves a gap, does not fit, or differs from what was sent for the same place before. */
static bool absorb(struct stream *stream, uint8_t *bytes, size_t room, const struct frame *frame)
{
    size_t offset = (uint32_t)(frame->sequence - stream->start), size = frame->payload_size;
    const uint8_t *payload = frame->wire.bytes + frame->payload;
    if (offset > stream->size || offset + size > room ||
        memcmp(bytes + offset, payload, MIN(size, stream->size - offset)) != 0)
        return false;
    memcpy(bytes + offset, payload, size);
    stream->size = MAX(stream->size, offset + size);
    return true;
}

/* Returns the size of the next message that is whole, with its prefix, or 0. */
static size_t next_message(const struct stream *stream, const uint8_t *bytes)
{
    size_t left = stream->size - stream->judged;
    size_t size = left < LENGTH_PREFIX ? SIZE_MAX : (size_t)LENGTH_PREFIX + read_be16(bytes + stream->judged);
    return size <= left ? size : 0;
}

/* A server acts on a query only once it has all of it, so it is the last segment that is held back. */
static bool take_queries(struct gate *gate, struct connection *connection, const struct frame *frame)
{
    struct stream *stream = &connection->sent;
    struct dns_question question;
    if (!connection->is_answered || !absorb(stream, connection->sent_bytes, SENT_KEPT, frame))
        return false;
    for (size_t size; (size = next_message(stream, connection->sent_bytes)); stream->judged += size)
        if (judge_query(gate, frame, connection->sent_bytes + stream->judged + LENGTH_PREFIX,
                        size - LENGTH_PREFIX, &question) != ALLOWED)
            return false;
    return true;
}

static bool take_answers(struct gate *gate, struct connection *connection, const struct frame *frame)
{
    struct stream *stream = &connection->received;
    uint8_t *bytes = connection->received_bytes;
    struct dns_question question;
    if (!absorb(stream, bytes, RECEIVED_KEPT, frame))
        return true;
    for (size_t size; (size = next_message(stream, bytes)); stream->judged += size)
        if (judge_answer(gate, frame, bytes + stream->judged + LENGTH_PREFIX, size - LENGTH_PREFIX,
                         &question) > ALLOWED)
            return false;
    memmove(bytes, bytes + stream->judged, stream->size - stream->judged);
    *stream = (struct stream){.start = stream->start + (uint32_t)stream->judged,
                              .size = stream->size - stream->judged};
    return true;
}

static struct connection *find_connection(struct gate *gate, uint64_t ends)
{
    for (size_t i = 0; i < MIN(gate->connection_count, CONNECTIONS_KEPT); i++)
        if (gate->connections[i].ends == ends)
            return &gate->connections[i];
    return NULL;
}

static void follow_handshake(struct gate *gate, struct connection *connection, const struct frame *frame,
                             bool is_sent)
{
    if (is_sent) {
        connection = connection ?: &gate->connections[gate->connection_count++ % CONNECTIONS_KEPT];
        connection->ends = print_ends(frame, true);
        connection->is_answered = false;
        connection->sent = (struct stream){.start = frame->sequence + 1};
    } else if (connection && !connection->is_answered && frame->acknowledged == connection->sent.start) {
        /* Only now is it sure that the server counts the bytes from where we do. */
        connection->is_answered = true;
        connection->received = (struct stream){.start = frame->sequence + 1};
    }
}

static enum gate_verdict pass_segment(struct gate *gate, struct frame *frame, bool is_sent)
{
    struct connection *connection = find_connection(gate, print_ends(frame, is_sent));
    bool is_syn = frame->tcp_flags & TH_SYN;
    /* Urgent data would be taken out of the stream that was judged. */
    if (is_sent && (frame->tcp_flags & TH_URG || (is_syn && frame->payload_size)))
        return GATE_DROP;
    if (is_syn)
        follow_handshake(gate, connection, frame, is_sent);
    if (is_syn || frame->payload_size == 0 ||
        (connection && (is_sent ? take_queries : take_answers)(gate, connection, frame)))
        return is_sent ? GATE_TO_RESOLVER : GATE_TO_ZONE;
    if (connection)
        connection->ends = 0;
    frame_cut(frame, 0, is_sent);
    return GATE_TO_ZONE;
}

enum gate_verdict gate_pass(struct gate *gate, struct frame *frame, bool is_sent)
{
    return (frame->protocol == IPPROTO_TCP ? pass_segment : pass_datagram)(gate, frame, is_sent);
}
