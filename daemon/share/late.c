#include "daemon/share/late.h"

#include <pthread.h>

static const struct share_ring *ring;
static pthread_mutex_t giving = PTHREAD_MUTEX_INITIALIZER;
static uint32_t reserved, given;

void late_open(const struct share_ring *shared)
{
    ring = shared;
}

/* A zone that lies about what it has taken loses its own answers. */
bool late_reserve(void)
{
    pthread_mutex_lock(&giving);
    uint32_t untaken = given - atomic_load(&ring->header->late_taken);
    bool has_room = (uint64_t)reserved + untaken < SHARE_LATE_ANSWERS;
    reserved += has_room;
    pthread_mutex_unlock(&giving);
    return has_room;
}

void late_give(struct share_late_answer answer)
{
    pthread_mutex_lock(&giving);
    ring->body->late[given % SHARE_LATE_ANSWERS] = answer;
    atomic_store(&ring->header->late_given, ++given);
    reserved--;
    pthread_mutex_unlock(&giving);
    ring->ring_bell();
}
