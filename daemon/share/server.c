#include "daemon/share/server.h"

#include "daemon/share/late.h"
#include "daemon/share/locks.h"
#include "daemon/share/syncs.h"

static const struct share_ring *ring;
static uint32_t answered;

int server_open(const char *path, const struct share_ring *shared, struct err *e)
{
    ring = shared;
    late_open(ring);
    umask(0);
    return nodes_open(path, e) < 0 ? -1 : syncs_start(e);
}

static int answer_next(struct err *e)
{
    struct share_answer answer;
    if (request_serve(ring->body->slots[answered % SHARE_SLOTS], &answer, e) < 0)
        return -1;
    ring->header->answers[answered % SHARE_SLOTS] = answer;
    atomic_store(&ring->header->answered, ++answered);
    if (atomic_exchange(&ring->header->zone_waits, 0))
        ring->ring_bell();
    return 0;
}

static void sleep_unless_asked(int timeout_ms)
{
    atomic_store(&ring->header->server_waits, 1);
    if (atomic_load(&ring->header->asked) == answered)
        ring->wait_for_bell(timeout_ms);
    atomic_store(&ring->header->server_waits, 0);
}

int server_run(struct err *e)
{
    struct share_patience patience = {0};
    for (bool is_busy = false;;) {
        uint32_t waiting = atomic_load(&ring->header->asked) - answered;
        if (waiting > SHARE_SLOTS)
            return err_set(e, EPROTO, "it claims to have %u requests waiting", waiting);
        if (waiting && answer_next(e) < 0)
            return -1;
        int timeout_ms = locks_retry();
        if (!waiting && !(is_busy && share_watch_briefly(&patience, &ring->header->asked, answered)))
            sleep_unless_asked(timeout_ms);
        is_busy = waiting;
    }
}
