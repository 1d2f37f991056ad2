/* kubelet's probes among a zone's frames: docs/checkpoints.md. No input or output. */
#pragma once

#include "network/names/frame.h"
#include "network/probes/conversation.h"
#include "network/probes/grpc.h"
#include "network/probes/socket-owner.h"

enum { PROBES_KEPT = 32 };

struct probes {
    bool (*is_kubelets)(const struct tcp_ends *ends, void *context);
    void *context;
    const Hedge__Net__Probes *terms;
    Hedge__Net__HttpsProbe *new_https; /* with PROBE_WAKE, if that was the cause; the caller's to free */
    struct probe {
        struct tcp_ends ends;
        /* The next of the stream that is followed: the zone's while it is awake, and else kubelet's. */
        uint32_t sequence;

        enum { AWAITS_HANDSHAKE, AWAITS_REQUEST, AWAITS_STATUS, AWAITS_SERVING, AWAITS_NOTHING } stage;
        struct grpc_reader server;
        bool is_under_way; /* neither end has closed it */

        uint32_t own_sequence;
        struct conversation *conversation;
    } known[PROBES_KEPT];
    size_t count;
};

/* Of a zone that is awake. Whether the frame is part of a probe that could be answered for it, and that is
 * not seen to fail. */
bool probes_overlook(struct probes *probes, struct frame *frame, bool is_from_zone);

bool probes_are_under_way(const struct probes *probes);

/* Of one that sleeps. With PROBE_ANSWER, the frame has become the answer. */
enum { PROBE_ANSWER = 1, PROBE_WAKE = 2 };
unsigned probes_answer(struct probes *probes, struct frame *frame);

void probes_free(struct probes *probes);
