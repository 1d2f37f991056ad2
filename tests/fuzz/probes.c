/* Frames from and to a zone that may fall asleep, or has. */
#include "network/probes.h"
#include "tests/fuzz/fuzz.h"

static bool has_even_port(const struct frame *frame, void *unused)
{
    (void)unused;
    return frame->source_port % 2 == 0;
}

bool fuzz(struct input input)
{
    static struct frame frame;
    struct probes awake = {.is_kubelets = has_even_port}, asleep = awake;
    unsigned verdicts = 0;
    while (input.size) {
        bool is_from_zone = take_byte(&input);
        struct input bytes = take_part(&input);
        memcpy(frame.wire.bytes, bytes.data, frame.size = bytes.size);
        probes_overlook(&awake, &frame, is_from_zone);
        unsigned verdict = probes_answer(&asleep, &frame);
        require(!(verdict & PROBE_ANSWER) || (frame.size < 2 * KIB && frame_parse(&frame)));
        verdicts |= verdict;
    }
    return verdicts == PROBE_ANSWER;
}
