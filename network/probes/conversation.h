/* What is said to kubelet for a sleeping zone, on one connection. */
#pragma once

#include "lib/byte-queue.h"
#include "network/zone-net.h"

struct conversation;
never_null struct conversation *conversation_new(uint16_t port, const Hedge__Net__Probes *known);
void conversation_free(struct conversation *conversation);

enum conversation_outcome {
    CONVERSATION_GOES_ON,
    CONVERSATION_REDIRECTED, /* to the zone itself, which has to wake */
    CONVERSATION_FAILED,     /* likewise, without an answer */
};
enum conversation_outcome conversation_hear(struct conversation *conversation, const uint8_t *bytes,
                                            size_t size, struct byte_queue *reply);

/* After either of the last two: a message to free, if it was in TLS. */
Hedge__Net__HttpsProbe *conversation_new_probe(const struct conversation *conversation);
