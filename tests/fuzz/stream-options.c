/* The protocols that a client offers, and a terminal's sizes. */
#include "cri/stream/command-json.h"
#include "cri/stream/protocols.h"
#include "tests/fuzz/fuzz.h"

bool fuzz(struct input input)
{
    struct err e;
    scoped_free char *text = as_text(input);
    bool is_sound = header_lists(text, "websocket");
    for (int kind = 0; kind < 4; kind++)
        is_sound |= protocol_choose(text, kind & 1, kind & 2, &e) != NULL;
    struct resize_reader reader = {0};
    for (int result = 0; input.size && result >= 0; is_sound |= result > 0) {
        struct input piece = take_bytes(&input, 7);
        result = resize_read(&reader, piece.data, piece.size, &e);
    }
    return is_sound;
}
