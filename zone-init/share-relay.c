#include "zone-init/share-relay.h"

#include <pthread.h>

enum { STACK_SIZE = 64 * 1024, QUICK_READ_MAX = 32 * 1024 };

static int fuse;
static struct share_ring ring;

/* The first thread's own. */
static uint32_t asked;
static bool has_record_locks;

/* Either thread delivers answers. */
static pthread_mutex_t delivering = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t slot_freed = PTHREAD_COND_INITIALIZER;
static uint32_t delivered, late_taken;
static uint32_t awaited; /* the server must ring until `delivered` has come this far */

/* The kernel refuses only what concerns a request or a file that is gone. */
static void tell_kernel(const void *message, size_t size)
{
    (void)!write(fuse, message, size);
}

static void answer(uint64_t unique, int error)
{
    struct fuse_out_header header = {.len = sizeof header, .error = error, .unique = unique};
    tell_kernel(&header, sizeof header);
}

/* Cached data is left to the next reader to drop: its pages may be locked by a request behind this one. */
static void forget_attributes(uint64_t node)
{
    struct {
        struct fuse_out_header header;
        struct fuse_notify_inval_inode_out what;
    } notice = {{.len = sizeof notice, .error = FUSE_NOTIFY_INVAL_INODE}, {.ino = node, .off = -1}};
    if (node)
        tell_kernel(&notice, sizeof notice);
}

static void deliver_ready(void)
{
    for (; delivered != atomic_load(&ring.header->answered); delivered++) {
        const struct share_answer *ready = &ring.header->answers[delivered % SHARE_SLOTS];
        forget_attributes(ready->stale_node);
        if (ready->size)
            tell_kernel(ring.body->slots[delivered % SHARE_SLOTS], ready->size);
    }
    while (late_taken != atomic_load(&ring.header->late_given)) {
        struct share_late_answer late = ring.body->late[late_taken % SHARE_LATE_ANSWERS];
        atomic_store(&ring.header->late_taken, ++late_taken);
        forget_attributes(late.stale_node);
        answer(late.unique, (int)late.error);
    }
}

static void deliver(void)
{
    for (deliver_ready(); (int32_t)(awaited - delivered) > 0; deliver_ready()) {
        atomic_store(&ring.header->zone_waits, 1);
        if (delivered == atomic_load(&ring.header->answered))
            break;
    }
}

static void *deliver_when_rung(void *unused)
{
    (void)unused;
    for (;;) {
        ring.wait_for_bell(-1);
        pthread_mutex_lock(&delivering);
        deliver();
        pthread_mutex_unlock(&delivering);
        pthread_cond_signal(&slot_freed);
    }
    return NULL;
}

/* Ends with a slot free for the next request. */
static void settle(bool needs_answer)
{
    pthread_mutex_lock(&delivering);
    uint32_t frees_slot = asked - SHARE_SLOTS + 1;
    if (needs_answer)
        awaited = asked;
    else if ((int32_t)(frees_slot - awaited) > 0)
        awaited = frees_slot;
    deliver();
    while (asked - delivered == SHARE_SLOTS)
        pthread_cond_wait(&slot_freed, &delivering);
    pthread_mutex_unlock(&delivering);
}

/* The kernel sends these for nearly every file, and the server's answer is known. */
static bool answer_here(const struct fuse_in_header *request)
{
    const void *arguments = request + 1;
    switch (request->opcode) {
    case FUSE_SETLK:
    case FUSE_SETLKW:
        has_record_locks |= !(((const struct fuse_lk_in *)arguments)->lk_flags & FUSE_LK_FLOCK);
        return false;
    case FUSE_FLUSH:
        if (!has_record_locks)
            answer(request->unique, 0);
        return !has_record_locks;
    case FUSE_GETXATTR:
        if (share_serves_xattr((const char *)arguments + sizeof(struct fuse_getxattr_in)))
            return false;
        answer(request->unique, -ENODATA);
        return true;
    default:
        return false;
    }
}

/* Watching for an answer saves two wake-ups, but keeps the next request waiting. */
static bool is_quick(const struct fuse_in_header *request)
{
    if (request->opcode == FUSE_READ)
        return ((const struct fuse_read_in *)(request + 1))->size <= QUICK_READ_MAX;
    return request->opcode != FUSE_FSYNC && request->opcode != FUSE_FSYNCDIR;
}

static void watch_for_answer(void)
{
    static struct share_patience patience;
    for (uint32_t answered; (answered = atomic_load(&ring.header->answered)) != asked;)
        if (!share_watch_briefly(&patience, &ring.header->answered, answered))
            return;
}

static void pass_on(const struct fuse_in_header *request)
{
    /* Once it is published, the slot is the server's. */
    uint32_t opcode = request->opcode;
    uint64_t unique = request->unique;
    bool quick = is_quick(request);
    atomic_store(&ring.header->asked, ++asked);
    if (atomic_exchange(&ring.header->server_waits, 0))
        ring.ring_bell();

    bool is_release = opcode == FUSE_RELEASE || opcode == FUSE_RELEASEDIR;
    bool needs_answer =
        !is_release && opcode != FUSE_FORGET && opcode != FUSE_BATCH_FORGET && opcode != FUSE_INTERRUPT;
    if (is_release)
        answer(unique, 0);
    if (needs_answer && quick)
        watch_for_answer();
    settle(needs_answer);
}

static int start_second_thread(struct err *e)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int code = pthread_create(&thread, &attributes, deliver_when_rung, NULL);
    pthread_attr_destroy(&attributes);
    return code ? err_code(e, code, "start a thread") : 0;
}

int share_relay(int device, const struct share_ring *shared, struct err *e)
{
    fuse = device;
    ring = *shared;
    if (start_second_thread(e) < 0)
        return -1;
    for (;;) {
        void *slot = ring.body->slots[asked % SHARE_SLOTS];
        if (read(fuse, slot, SHARE_SLOT_SIZE) >= 0) {
            if (!answer_here(slot))
                pass_on(slot);
        } else if (errno == ENODEV) {
            return 0;
        } else if (errno != EINTR && errno != ENOENT) {
            return err_sys(e, "read a request");
        }
    }
}
