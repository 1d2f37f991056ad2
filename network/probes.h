/* kubelet's TCP and HTTP probes among a zone's frames: docs/checkpoints.md. No system calls. */
#pragma once

#include "network/names/frame.h"

enum { PROBES_KEPT = 32 };

struct probes {
    /* Whether kubelet has sent this SYN. */
    bool (*is_kubelets)(const struct frame *frame, void *context);
    void *context;
    struct probe {
        struct in6_addr address;
        uint16_t port, zone_port;
        bool awaits_answer;
    } known[PROBES_KEPT];
    size_t count;
};

/* Of a zone that is awake. Whether the frame is part of a probe that passes, and that could be answered for
 * it. */
bool probes_overlook(struct probes *probes, struct frame *frame, bool is_from_zone);

/* Of one that sleeps. With PROBE_ANSWER, the frame has become the answer. */
enum { PROBE_ANSWER = 1, PROBE_WAKE = 2 };
unsigned probes_answer(struct probes *probes, struct frame *frame);
