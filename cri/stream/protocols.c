#include "cri/stream/protocols.h"

#include <nettle/base64.h>
#include <nettle/sha1.h>
#include <stdio.h>
#include <string.h>

static const struct protocol protocols[] = {
    {"v4.channel.k8s.io", OVER_SPDY, .use = FOR_COMMANDS},
    {"portforward.k8s.io", OVER_SPDY, .use = FOR_PORTS},
    {"SPDY/3.1+portforward.k8s.io", OVER_TUNNEL, .use = FOR_PORTS},
    {"v5.channel.k8s.io", OVER_WEBSOCKET, FOR_COMMANDS, WEBSOCKET_CLOSABLE, false},
    {"v4.channel.k8s.io", OVER_WEBSOCKET, FOR_BOTH, WEBSOCKET_BINARY, false},
    {"v4.base64.channel.k8s.io", OVER_WEBSOCKET, FOR_BOTH, WEBSOCKET_BASE64, false},
    {"channel.k8s.io", OVER_WEBSOCKET, FOR_COMMANDS, WEBSOCKET_BINARY, true},
    {"base64.channel.k8s.io", OVER_WEBSOCKET, FOR_COMMANDS, WEBSOCKET_BASE64, true},
    {"", OVER_WEBSOCKET, FOR_BOTH, WEBSOCKET_BINARY, true},
};

static const char separators[] = ", \t";

static const char *first_item(const char *list)
{
    return list + strspn(list, separators);
}

static const char *next_item(const char *item)
{
    return first_item(item + strcspn(item, separators));
}

static bool item_is(const char *item, const char *name)
{
    size_t length = strcspn(item, separators);
    return length == strlen(name) && strncasecmp(item, name, length) == 0;
}

bool header_lists(const char *list, const char *item)
{
    for (list = first_item(list); *list; list = next_item(list))
        if (item_is(list, item))
            return true;
    return false;
}

static bool suits(const struct protocol *protocol, bool websocket, bool for_ports)
{
    return (protocol->carrier != OVER_SPDY) == websocket &&
           protocol->use & (for_ports ? FOR_PORTS : FOR_COMMANDS);
}

const struct protocol *protocol_choose(const char *offers, bool websocket, bool for_ports, struct err *e)
{
    const char *offer = first_item(offers);
    do {
        for (size_t i = 0; i < COUNT_OF(protocols); i++)
            if (suits(&protocols[i], websocket, for_ports) && item_is(offer, protocols[i].name))
                return &protocols[i];
        offer = next_item(offer);
    } while (*offer);

    char known[256] = "";
    for (size_t i = 0, used = 0; i < COUNT_OF(protocols); i++)
        if (suits(&protocols[i], websocket, for_ports) && *protocols[i].name)
            used += snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", protocols[i].name);
    err_record(e, EPROTONOSUPPORT, "the client offers none of the protocols %s", known);
    return NULL;
}

struct mux *protocol_mux(const struct protocol *protocol, struct mux_ends ends)
{
    if (protocol->carrier == OVER_WEBSOCKET)
        return websocket_new(protocol->form, ends);
    return protocol->carrier == OVER_SPDY ? spdy_new(ends) : tunnel_new(ends);
}

struct websocket_proof websocket_prove(const char *key)
{
    scoped_free char *text = xasprintf("%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key); /* RFC 6455, 1.3 */
    struct sha1_ctx hash;
    uint8_t digest[SHA1_DIGEST_SIZE];
    sha1_init(&hash);
    sha1_update(&hash, strlen(text), (const uint8_t *)text);
    sha1_digest(&hash, sizeof digest, digest);
    struct websocket_proof proof = {0};
    base64_encode_raw(proof.text, sizeof digest, digest);
    return proof;
}
