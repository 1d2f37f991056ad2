#include "daemon/share/files.h"

#include <sys/uio.h>

#include "daemon/share/locks.h"
#include "daemon/share/refusals.h"

static struct handle *handles[DESCRIPTORS_MAX];
static size_t handle_count;
static bool uncached_is_mappable;

void files_set_uncached_mappable(bool is_mappable)
{
    uncached_is_mappable = is_mappable;
}

bool handles_are_full(void)
{
    return handle_count == HANDLES_MAX;
}

/* Through its cache, the zone copies a write once more, splits it at a page's edge, which would tear an
 * append, and drops all it has of the file at the next read. */
static bool is_better_uncached(uint32_t flags)
{
    if (uncached_is_mappable)
        return (flags & O_ACCMODE) != O_RDONLY;
    return (flags & O_ACCMODE) == O_WRONLY && flags & O_APPEND;
}

struct fuse_open_out handle_add(struct node *node, int fd, uint32_t flags)
{
    struct handle *handle = handles[fd] = xcalloc(1, sizeof *handle);
    *handle = (struct handle){
        .fd = fd, .access = (int)(flags & O_ACCMODE), .is_uncached = is_better_uncached(flags), .node = node};
    LIST_INSERT_HEAD(&node->handles, handle, in_node);
    handle_count++;
    return (struct fuse_open_out){.fh = (uint64_t)fd,
                                  .open_flags = handle->is_uncached ? FOPEN_DIRECT_IO : 0};
}

struct handle *handle_find(uint64_t number)
{
    return number < DESCRIPTORS_MAX ? handles[number] : NULL;
}

static int copy_descriptor(const struct node *node, int access)
{
    const struct handle *handle;
    LIST_FOREACH (handle, &node->handles, in_node)
        if (access < 0 || handle->access == access || handle->access == O_RDWR)
            return or_errno(fcntl(handle->fd, F_DUPFD_CLOEXEC, 0));
    return -ESTALE;
}

int handle_copy_or_open(struct node *node, int flags)
{
    struct statx status;
    return LIST_EMPTY(&node->handles) ? node_open(node, flags, &status) : copy_descriptor(node, -1);
}

int serve_open(struct request *r)
{
    struct node *node = r->node;
    uint32_t flags = r->in.open.flags;
    int access = (int)(flags & O_ACCMODE);
    if (handles_are_full())
        return refuse_for_lack_of_room();
    struct statx status;
    scoped_fd int fd = node_open(node, flags & O_TRUNC && access == O_RDONLY ? O_RDWR : access, &status);
    /* A zone that asks again after ESTALE, with no lookup between, came through /proc/PID/fd. */
    bool is_copy = fd == -ESTALE && node->was_refused && S_ISREG(node->type);
    node->was_refused = fd == -ESTALE;
    if (is_copy)
        fd = copy_descriptor(node, access);
    if (fd < 0)
        return fd;
    if (flags & O_TRUNC && ftruncate(fd, 0) < 0)
        return -errno;

    struct fuse_open_out out = handle_add(node, fd_take(&fd), flags);
    handles[out.fh]->is_copy = is_copy;
    if (S_ISREG(node->type) && !is_copy) {
        if (attributes_allow_keeping(node, &status))
            out.open_flags |= FOPEN_KEEP_CACHE;
        /* Without that flag the zone drops the data, but would still go by the size that it has. */
        if (status.stx_size != node->told.size)
            r->stale_node = node->id;
    }
    return reply(r, out);
}

/* The relay has answered already. */
int serve_release(struct request *r)
{
    struct handle *handle = handle_find(r->in.release.fh);
    if (!handle)
        return NO_ANSWER;
    locks_release(handle);
    handles[handle->fd] = NULL;
    handle_count--;
    close(handle->fd);
    LIST_REMOVE(handle, in_node);
    node_forget(handle->node, 0);
    free(handle);
    return NO_ANSWER;
}

int serve_read(struct request *r)
{
    const struct fuse_read_in *in = &r->in.read;
    if (in->size > SHARE_DATA_MAX)
        return -EINVAL;
    return or_errno(pread(r->handle->fd, r->out, in->size, (off_t)in->offset));
}

int serve_write(struct request *r)
{
    const struct fuse_write_in *in = &r->in.write;
    if (in->size > r->data_size || in->offset > INT64_MAX)
        return -EINVAL;
    /* A mapped page goes back where it came from, whatever the flags of the file. */
    uint32_t asked = in->write_flags & FUSE_WRITE_CACHE ? 0 : in->flags;
    int flags = asked & O_APPEND ? RWF_APPEND : 0;
    /* The zone follows only a cached write with an fsync. */
    if (asked & O_DSYNC && (r->handle->is_uncached || asked & O_DIRECT))
        flags |= (asked & O_SYNC) == O_SYNC ? RWF_SYNC : RWF_DSYNC;
    struct iovec data = {(void *)r->untrusted_data, in->size};
    int written = or_errno(pwritev2(r->handle->fd, &data, 1, (off_t)in->offset, flags));
    struct fuse_write_out out = {.size = (uint32_t)written};
    return written < 0 ? written : reply(r, out);
}

int serve_fallocate(struct request *r)
{
    const struct fuse_fallocate_in *in = &r->in.fallocate;
    if (in->mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
        return -EOPNOTSUPP;
    return or_errno(fallocate(r->handle->fd, (int)in->mode, (off_t)in->offset, (off_t)in->length));
}

int serve_lseek(struct request *r)
{
    const struct fuse_lseek_in *in = &r->in.lseek;
    if (!S_ISREG(r->node->type) || (in->whence != SEEK_DATA && in->whence != SEEK_HOLE))
        return -EINVAL;
    off_t offset = lseek(r->handle->fd, (off_t)in->offset, (int)in->whence);
    struct fuse_lseek_out out = {.offset = (uint64_t)offset};
    return offset < 0 ? -errno : reply(r, out);
}
