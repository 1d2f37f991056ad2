/* Decides about the frames between a zone and its resolver, and learns from the answers. It makes no system
 * call of its own. */
#pragma once

#include "network/filter/policy.h"
#include "network/names/dns.h"
#include "network/names/frame.h"

struct gate_owner {
    const struct policy *policy;
    /* Returns false if there is no room for it. */
    bool (*learn)(const struct dns_address *address, const struct placed_rule *rule, const char *name);
    void (*blocked)(const struct frame *frame, bool is_sent, const char *name, uint32_t decided_by);
};

struct gate;
never_null struct gate *gate_new(const struct gate_owner *owner);

enum gate_verdict { GATE_DROP, GATE_TO_ZONE, GATE_TO_RESOLVER };

/* Of a parsed frame, which it may turn into a refusal. */
enum gate_verdict gate_pass(struct gate *gate, struct frame *frame, bool is_sent);
