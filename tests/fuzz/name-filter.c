/* The frames between a zone and its resolver, over UDP and TCP. */
#include "network/names/gate.h"
#include "tests/fuzz/fuzz.h"

static bool has_learnt;

static bool learn(const struct dns_address *address, const struct placed_rule *rule, const char *name)
{
    (void)address;
    require(rule_matches_name(&rule->rule, name));
    return has_learnt = true;
}

static void blocked(const struct frame *frame, bool is_sent, const char *name, uint32_t decided_by)
{
    (void)frame, (void)is_sent, (void)decided_by;
    require(text_is_word(name, HOST_NAME_LENGTH_MAX, ""));
}

bool fuzz(struct input input)
{
    static struct placed_rule rule = {{.host = HOST_NAME, .name = "*.good.example"}, LAYER_POD, .id = 1000};
    static const struct policy policy = {&rule, 1, 0};
    static const struct gate_owner owner = {&policy, learn, blocked};
    static struct frame frame;
    scoped_free struct gate *gate = gate_new(&owner);
    has_learnt = false;
    while (input.size) {
        bool is_sent = take_byte(&input) % 2;
        struct input part = take_part(&input);
        memcpy(frame.wire.bytes, part.data, frame.size = part.size);
        if (!frame_parse(&frame))
            continue;
        /* The buffer is larger than the frame, so the sanitizer would not notice. */
        require(frame.payload + frame.payload_size <= frame.size);
        gate_pass(gate, &frame, is_sent);
        require(frame.size <= part.size);
    }
    return has_learnt;
}
