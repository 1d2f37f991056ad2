#include "network/probes/conversation.h"

#include "lib/message.h"
#include "network/probes/grpc.h"
#include "network/probes/http.h"
#include "network/probes/tls.h"

#define EMPTY_BODY "Content-Length: 0\r\nConnection: close\r\n\r\n"
enum { TARGET_MAX = 800 };

struct conversation {
    const Hedge__Net__Probes *known;
    uint16_t port;
    enum { UNHEARD, HTTP, GRPC, ANSWERED } stage;
    SSL *tls;
    struct byte_queue request;
    struct grpc_reader client;
    bool is_new_probe;
};

struct conversation *conversation_new(uint16_t port, const Hedge__Net__Probes *known)
{
    return xmemdup(&(struct conversation){.known = known, .port = port}, sizeof(struct conversation));
}

void conversation_free(struct conversation *conversation)
{
    if (!conversation)
        return;
    tls_free(conversation->tls);
    byte_queue_clear(&conversation->request);
    free(conversation);
}

static Hedge__Net__HttpsProbe as_probe(const struct conversation *conversation)
{
    Hedge__Net__HttpsProbe probe = HEDGE__NET__HTTPS_PROBE__INIT;
    probe.port = conversation->port;
    if (conversation->request.size)
        probe.request =
            (ProtobufCBinaryData){conversation->request.size, byte_queue_front(&conversation->request)};
    return probe;
}

Hedge__Net__HttpsProbe *conversation_new_probe(const struct conversation *conversation)
{
    Hedge__Net__HttpsProbe probe = as_probe(conversation);
    if (!conversation->is_new_probe)
        probe.request = (ProtobufCBinaryData){0};
    return conversation->tls ? message_copy(&probe) : NULL;
}

static bool is_taken_to_pass(const struct conversation *conversation)
{
    const Hedge__Net__Probes *known = conversation->known;
    Hedge__Net__HttpsProbe probe = as_probe(conversation);
    return !conversation->tls || !known->others_may_fail || net_probe_is_among(&probe, known);
}

static void add_text(struct byte_queue *reply, const char *text)
{
    byte_queue_add(reply, text, strlen(text));
}

/* kubelet follows it, and meets the zone itself. */
static enum conversation_outcome redirect(const uint8_t *request, size_t size, struct byte_queue *reply)
{
    const uint8_t *target = request + strlen("GET ");
    const uint8_t *end =
        bytes_begin_with(request, size, "GET /") ? memchr(target, ' ', size - strlen("GET ")) : NULL;
    if (!end || end - target > TARGET_MAX)
        return CONVERSATION_FAILED;
    add_text(reply, "HTTP/1.1 307 Waking\r\nLocation: ");
    byte_queue_add(reply, target, (size_t)(end - target));
    add_text(reply, "\r\n" EMPTY_BODY);
    return CONVERSATION_REDIRECTED;
}

static enum conversation_outcome answer_http(struct conversation *conversation, struct byte_queue *reply)
{
    size_t size = conversation->request.size;
    if (!size)
        return CONVERSATION_GOES_ON;
    const uint8_t *request = byte_queue_front(&conversation->request);
    if (size > PROBE_REQUEST_MAX || *request != 'G')
        return CONVERSATION_FAILED;
    if (!http_is_whole(request, size))
        return CONVERSATION_GOES_ON;
    conversation->stage = ANSWERED;
    bool is_probe = http_is_probe(request, size);
    conversation->is_new_probe = is_probe && !is_taken_to_pass(conversation);
    if (!is_probe || conversation->is_new_probe)
        return redirect(request, size, reply);
    add_text(reply, "HTTP/1.1 200 Asleep\r\n" EMPTY_BODY);
    return CONVERSATION_GOES_ON;
}

static enum conversation_outcome hear_http(struct conversation *conversation, const uint8_t *bytes,
                                           size_t size, struct byte_queue *reply)
{
    if (!conversation->tls) {
        byte_queue_add(&conversation->request, bytes, size);
        return answer_http(conversation, reply);
    }
    if (!tls_hear(conversation->tls, bytes, size, &conversation->request))
        return CONVERSATION_FAILED;
    enum conversation_outcome outcome = answer_http(conversation, reply);
    tls_say(conversation->tls, reply);
    return outcome;
}

/* No hook uses gRPC, so the call can only be a health check. */
static void hear_grpc(struct conversation *conversation, const uint8_t *bytes, size_t size,
                      struct byte_queue *reply)
{
    struct grpc_reader *client = &conversation->client;
    bool had_greeted = client->has_greeted;
    grpc_read(client, bytes, size);
    if (client->has_greeted && !had_greeted)
        grpc_greet(reply);
    if (client->has_ended) {
        grpc_say_serving(reply);
        conversation->stage = ANSWERED;
    }
}

enum conversation_outcome conversation_hear(struct conversation *conversation, const uint8_t *bytes,
                                            size_t size, struct byte_queue *reply)
{
    if (conversation->stage == UNHEARD && bytes_begin_with(bytes, size, GRPC_PREFACE)) {
        conversation->stage = GRPC;
        bytes += strlen(GRPC_PREFACE), size -= strlen(GRPC_PREFACE);
    } else if (conversation->stage == UNHEARD) {
        conversation->stage = HTTP;
        if (bytes_begin_with(bytes, size, TLS_HELLO) && !(conversation->tls = tls_accept()))
            return CONVERSATION_FAILED;
    }
    if (conversation->stage == GRPC)
        hear_grpc(conversation, bytes, size, reply);
    return conversation->stage == HTTP ? hear_http(conversation, bytes, size, reply) : CONVERSATION_GOES_ON;
}
