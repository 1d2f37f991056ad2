#include "daemon/share/locks.h"

#include <sys/file.h>

#include "daemon/share/late.h"
#include "daemon/share/ranges.h"
#include "lib/units.h"

enum { RETRY_MS = 20 };

/* A process or an open file in the zone that has record locks on one file. They are those of an open file
 * description that nobody else locks through. */
struct lock_owner {
    uint64_t id;
    int fd;
    struct handle *handle; /* through which it first locked; `fd` may be on loan from it */
    struct ranges held;
    LIST_ENTRY(lock_owner) in_node;
};

/* The node's kernel tells nobody that a lock is free but a thread blocked on it, so these try again. */
struct waiter {
    uint64_t unique;
    struct handle *handle;
    struct fuse_lk_in wanted;
    TAILQ_ENTRY(waiter) in_turn;
};

static size_t owner_count, range_count;
static TAILQ_HEAD(, waiter) waiters = TAILQ_HEAD_INITIALIZER(waiters);
static uint64_t next_try_ns; /* 0 once the zone has let go of a lock itself */

static struct lock_owner *find_owner(const struct node *node, uint64_t id)
{
    struct lock_owner *owner;
    LIST_FOREACH (owner, &node->lock_owners, in_node)
        if (owner->id == id)
            break;
    return owner;
}

/* It may later lock through another handle, for which it needs all the access that it can get. */
static int open_for_locks(struct handle *handle)
{
    struct statx status;
    int fd = node_open(handle->node, O_RDWR, &status);
    if (fd < 0 && fd != -ESTALE)
        fd = node_open(handle->node, handle->access, &status);
    if (fd >= 0 || handle->is_lent_for_locks || handle->is_copy)
        return fd;
    handle->is_lent_for_locks = true;
    return handle->fd;
}

static struct lock_owner *add_owner(struct handle *handle, uint64_t id)
{
    int fd = owner_count < LOCK_OWNERS_MAX ? open_for_locks(handle) : -1;
    if (fd < 0)
        return NULL;
    struct lock_owner *owner = xcalloc(1, sizeof *owner);
    *owner = (struct lock_owner){.id = id, .fd = fd, .handle = handle};
    LIST_INSERT_HEAD(&handle->node->lock_owners, owner, in_node);
    owner_count++;
    return owner;
}

static void drop_owner(struct lock_owner *owner)
{
    if (owner->fd == owner->handle->fd) {
        fcntl(owner->fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
        owner->handle->is_lent_for_locks = false;
    } else {
        close(owner->fd);
    }
    LIST_REMOVE(owner, in_node);
    owner_count--;
    range_count -= owner->held.count;
    free(owner->held.locks);
    free(owner);
    next_try_ns = 0;
}

static bool is_valid(const struct fuse_file_lock *lock)
{
    return lock->start <= lock->end && lock->end <= INT64_MAX &&
           (lock->type == F_RDLCK || lock->type == F_WRLCK || lock->type == F_UNLCK);
}

static struct flock range_of(const struct fuse_file_lock *lock)
{
    return (struct flock){
        .l_type = (short)lock->type,
        .l_start = (off_t)lock->start,
        .l_len = lock->end == INT64_MAX ? 0 : (off_t)(lock->end - lock->start + 1),
    };
}

static int set_flock(struct handle *handle, uint32_t type)
{
    if (handle->is_copy)
        return -ENOLCK;
    handle->has_flock = true;
    return or_errno(flock(handle->fd, LOCK_NB | (type == F_RDLCK   ? LOCK_SH
                                                 : type == F_WRLCK ? LOCK_EX
                                                                   : LOCK_UN)));
}

static int set_record_lock(struct handle *handle, const struct fuse_lk_in *wanted)
{
    struct lock_owner *owner = find_owner(handle->node, wanted->owner);
    if (!owner && wanted->lk.type == F_UNLCK)
        return 0;
    if (!owner && !(owner = add_owner(handle, wanted->owner)))
        return -ENOLCK;
    struct flock range = range_of(&wanted->lk);
    struct ranges after = ranges_after(owner->held, wanted->lk);
    size_t total = range_count - owner->held.count + after.count;
    int result = total > LOCK_RANGES_MAX ? -ENOLCK : or_errno(fcntl(owner->fd, F_OFD_SETLK, &range));
    free(result < 0 ? after.locks : owner->held.locks);
    if (result == 0) {
        owner->held = after;
        range_count = total;
    }
    return result;
}

/* Whoever gets a lock must see what its last holder wrote. */
static int try_lock(struct handle *handle, const struct fuse_lk_in *wanted, uint64_t *stale_node)
{
    int result = wanted->lk_flags & FUSE_LK_FLOCK ? set_flock(handle, wanted->lk.type)
                                                  : set_record_lock(handle, wanted);
    struct statx status;
    if (result == 0 && wanted->lk.type != F_UNLCK &&
        (place_status((struct place){handle->fd, ""}, &status) < 0 ||
         attributes_check_stale(handle->node, &status)))
        *stale_node = handle->node->id;
    return result;
}

int serve_setlk(struct request *r)
{
    const struct fuse_lk_in *wanted = &r->in.lock;
    if (!is_valid(&wanted->lk))
        return -EINVAL;
    int result = try_lock(r->handle, wanted, &r->stale_node);
    if (result == 0 && wanted->lk.type != F_WRLCK)
        next_try_ns = 0;
    if (result != -EAGAIN || r->header.opcode != FUSE_SETLKW)
        return result;
    if (!late_reserve())
        return -ENOLCK;
    struct waiter *waiter = xcalloc(1, sizeof *waiter);
    *waiter = (struct waiter){.unique = r->header.unique, .handle = r->handle, .wanted = *wanted};
    TAILQ_INSERT_TAIL(&waiters, waiter, in_turn);
    return NO_ANSWER;
}

int serve_getlk(struct request *r)
{
    const struct fuse_lk_in *wanted = &r->in.lock;
    if (!is_valid(&wanted->lk))
        return -EINVAL;
    const struct lock_owner *owner = find_owner(r->node, wanted->owner);
    /* A description does not see its own locks. */
    if (!owner && (r->handle->is_lent_for_locks || r->handle->is_copy) &&
        !(owner = add_owner(r->handle, wanted->owner)))
        return -ENOLCK;
    struct flock found = range_of(&wanted->lk);
    if (fcntl(owner ? owner->fd : r->handle->fd, F_OFD_GETLK, &found) < 0)
        return -errno;
    struct fuse_lk_out out = {{
        .start = (uint64_t)found.l_start,
        .end = found.l_len ? (uint64_t)found.l_start + (uint64_t)found.l_len - 1 : INT64_MAX,
        .type = (uint32_t)found.l_type,
    }};
    return reply(r, out);
}

/* A process has closed a descriptor, which ends its record locks on that file. */
int serve_flush(struct request *r)
{
    struct lock_owner *owner = find_owner(r->node, r->in.flush.lock_owner);
    if (owner)
        drop_owner(owner);
    return 0;
}

static void end_wait(struct waiter *waiter, int result, uint64_t stale_node)
{
    late_give((struct share_late_answer){stale_node, waiter->unique, result});
    TAILQ_REMOVE(&waiters, waiter, in_turn);
    free(waiter);
}

/* Any other request has been answered, or soon will be. */
int serve_interrupt(struct request *r)
{
    struct waiter *waiter;
    TAILQ_FOREACH (waiter, &waiters, in_turn)
        if (waiter->unique == r->in.interrupt.unique) {
            end_wait(waiter, -EINTR, 0);
            break;
        }
    return NO_ANSWER;
}

void locks_release(struct handle *handle)
{
    for (struct waiter *waiter = TAILQ_FIRST(&waiters), *next; waiter; waiter = next) {
        next = TAILQ_NEXT(waiter, in_turn);
        if (waiter->handle == handle)
            end_wait(waiter, -EBADF, 0);
    }
    for (struct lock_owner *owner = LIST_FIRST(&handle->node->lock_owners), *next; owner; owner = next) {
        next = LIST_NEXT(owner, in_node);
        if (owner->handle == handle)
            drop_owner(owner);
    }
    /* Closing would not do while there is a copy of the descriptor. */
    if (handle->has_flock) {
        flock(handle->fd, LOCK_UN);
        next_try_ns = 0;
    }
}

int locks_retry(void)
{
    if (TAILQ_EMPTY(&waiters))
        return -1;
    uint64_t now = monotonic_ns();
    if (now < next_try_ns)
        return RETRY_MS;
    next_try_ns = now + RETRY_MS * NS_PER_MS;
    for (struct waiter *waiter = TAILQ_FIRST(&waiters), *next; waiter; waiter = next) {
        next = TAILQ_NEXT(waiter, in_turn);
        uint64_t stale_node = 0;
        int result = try_lock(waiter->handle, &waiter->wanted, &stale_node);
        if (result != -EAGAIN)
            end_wait(waiter, result, stale_node);
    }
    nodes_end_request();
    return TAILQ_EMPTY(&waiters) ? -1 : RETRY_MS;
}
