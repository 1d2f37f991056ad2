#include "idm/share-ring.h"

#include <poll.h>

enum { LOOKS = 32, MISSES_MAX = 7 };

bool share_watch_briefly(struct share_patience *patience, const _Atomic uint32_t *counter, uint32_t value)
{
    if (patience->turns_to_skip) {
        patience->turns_to_skip--;
        return false;
    }
    for (int look = 0; look < LOOKS; look++) {
        if (atomic_load(counter) != value) {
            patience->misses = 0;
            return true;
        }
        /* The cheapest system call is the unit of time, as it keeps step with the cost of sleeping on any
         * machine. To yield instead would give a whole time slice to a busy neighbour. */
        getppid();
    }
    patience->turns_to_skip = (1U << patience->misses) - 1;
    patience->misses = MIN(patience->misses + 1, MISSES_MAX);
    return false;
}

/* A port stays masked from its delivery until it is written back. */
void share_wait_for_event(int events, int timeout_ms)
{
    if (timeout_ms >= 0 && poll(&(struct pollfd){.fd = events, .events = POLLIN}, 1, timeout_ms) <= 0)
        return;
    uint32_t port;
    if (read(events, &port, sizeof port) == sizeof port)
        (void)!write(events, &port, sizeof port);
}
