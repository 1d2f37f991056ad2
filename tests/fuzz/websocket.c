/* WebSocket in each of its forms, and with SPDY inside. */
#include "tests/fuzz/mux-feeding.h"

bool fuzz(struct input input)
{
    uint8_t form = take_byte(&input) % (WEBSOCKET_PLAIN + 2);
    return feed(form > WEBSOCKET_PLAIN ? tunnel_new(ends) : websocket_new(form, ends), input);
}
