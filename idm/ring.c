#include "idm/ring.h"

#include <string.h>

static void copy_out(const struct ring *ring, uint32_t index, void *out, size_t size)
{
    size_t start = index % IDM_RING_SIZE, first = MIN(size, IDM_RING_SIZE - start);
    memcpy(out, ring->bytes + start, first);
    memcpy((uint8_t *)out + first, ring->bytes, size - first);
    /* The compiler must not fetch from the shared page again in place of the copy. */
    __asm__ volatile("" : : "r"(out) : "memory");
}

void ring_append(struct ring *ring, const void *data, size_t size)
{
    size_t start = ring->index % IDM_RING_SIZE, first = MIN(size, IDM_RING_SIZE - start);
    memcpy(ring->bytes + start, data, first);
    memcpy(ring->bytes, (const uint8_t *)data + first, size - first);
    ring->index += (uint32_t)size;
}

/* Pairs with the fence in must_wake: either the peer sees the flag, or our next look sees its index. */
static void announce_wait(_Atomic uint32_t *flag)
{
    atomic_store_explicit(flag, 1, memory_order_relaxed);
    atomic_thread_fence(memory_order_seq_cst);
}

static bool must_wake(struct ring *ring, _Atomic uint32_t *flag)
{
    if (!ring->moved)
        return false;
    ring->moved = false;
    atomic_thread_fence(memory_order_seq_cst);
    return atomic_exchange_explicit(flag, 0, memory_order_relaxed) != 0;
}

int ring_peek(const struct ring *ring, struct idm_frame *untrusted_frame, struct err *e)
{
    /* Acquire: the bytes are read after the index that announced them. */
    uint32_t untrusted_ready =
        atomic_load_explicit(&ring->shared->produced, memory_order_acquire) - ring->index;
    if (untrusted_ready == 0)
        return 0;
    if (untrusted_ready > IDM_RING_SIZE || untrusted_ready < sizeof *untrusted_frame)
        return err_set(e, EPROTO, "the peer claims that %u bytes are in the ring", untrusted_ready);
    copy_out(ring, ring->index, untrusted_frame, sizeof *untrusted_frame);
    if (untrusted_frame->size > MIN(IDM_PAYLOAD_MAX, untrusted_ready - sizeof *untrusted_frame))
        return err_set(e, EPROTO, "a frame claims %u bytes, with %u in the ring and a limit of %d",
                       untrusted_frame->size, untrusted_ready, IDM_PAYLOAD_MAX);
    return 1;
}

void ring_copy_payload(const struct ring *ring, void *out, size_t size)
{
    copy_out(ring, ring->index + (uint32_t)sizeof(struct idm_frame), out, size);
}

void ring_consume(struct ring *ring, const struct idm_frame *frame)
{
    ring->index += (uint32_t)sizeof *frame + frame->size;
    ring->moved = true;
    /* Release: our copy is complete before the peer may reuse the bytes. */
    atomic_store_explicit(&ring->shared->consumed, ring->index, memory_order_release);
}

static int has_room(const struct ring *ring, size_t size, struct err *e)
{
    /* Acquire: bytes are overwritten only after the index that freed them. */
    uint32_t untrusted_used =
        ring->index - atomic_load_explicit(&ring->shared->consumed, memory_order_acquire);
    if (untrusted_used > IDM_RING_SIZE)
        return err_set(e, EPROTO, "the peer claims that %u bytes of the ring are unread", untrusted_used);
    return size <= IDM_RING_SIZE - untrusted_used;
}

int ring_begin(struct ring *ring, const struct idm_frame *frame, struct err *e)
{
    size_t size = sizeof *frame + frame->size;
    int room = has_room(ring, size, e);
    if (room == 0) {
        announce_wait(&ring->shared->writer_waits);
        room = has_room(ring, size, e);
    }
    if (room > 0)
        ring_append(ring, frame, sizeof *frame);
    return room;
}

void ring_commit(struct ring *ring)
{
    ring->moved = true;
    /* Release: the frame is whole before the peer learns of it. */
    atomic_store_explicit(&ring->shared->produced, ring->index, memory_order_release);
}

int ring_write(struct ring *ring, const struct idm_frame *frame, const void *payload, struct err *e)
{
    int room = ring_begin(ring, frame, e);
    if (room <= 0)
        return room;
    if (payload)
        ring_append(ring, payload, frame->size);
    ring_commit(ring);
    return 1;
}

bool ring_reader_may_sleep(struct ring *ring)
{
    announce_wait(&ring->shared->reader_waits);
    return atomic_load_explicit(&ring->shared->produced, memory_order_relaxed) == ring->index;
}

bool ring_must_wake_reader(struct ring *ring)
{
    return must_wake(ring, &ring->shared->reader_waits);
}

bool ring_must_wake_writer(struct ring *ring)
{
    return must_wake(ring, &ring->shared->writer_waits);
}
