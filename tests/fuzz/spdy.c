/* SPDY's frames and header blocks. A seed's blocks are stored and not deflated, so changes reach the headers.
 */
#include "tests/fuzz/mux-feeding.h"

bool fuzz(struct input input)
{
    return feed(spdy_new(ends), input);
}
