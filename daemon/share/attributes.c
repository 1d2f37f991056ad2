#include <sys/vfs.h>
#include <time.h>

#include "daemon/share/confine.h"
#include "daemon/share/files.h"
#include "lib/units.h"

enum {
    TICK_MAX_MS = 20, /* of the clock that stamps files */
    /* Programs size their buffers by it, and each read or write is a journey. */
    PREFERRED_BLOCK_SIZE = 64 * 1024,
};

static bool is_recent(struct statx_timestamp time)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    uint64_t age = ((uint64_t)now.tv_sec - (uint64_t)time.tv_sec) * NS_PER_S + now.tv_nsec - time.tv_nsec;
    return age + TICK_MAX_MS * NS_PER_MS < 2 * TICK_MAX_MS * NS_PER_MS;
}

static bool is_same_time(struct statx_timestamp a, struct statx_timestamp b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool attributes_allow_keeping(struct node *node, const struct statx *status)
{
    bool is_unchanged = node->cached_as_of.tv_sec && is_same_time(node->cached_as_of, status->stx_ctime);
    const struct statx_timestamp unknown = {0};
    node->cached_as_of = is_recent(status->stx_ctime) ? unknown : status->stx_ctime;
    return is_unchanged;
}

static bool is_as_told(const struct node *node, const struct statx *status)
{
    return node->told.size == status->stx_size && is_same_time(node->told.modified, status->stx_mtime);
}

bool attributes_check_stale(struct node *node, const struct statx *status)
{
    node->told.must_differ = node->told.is_recent;
    return node->told.is_recent || !is_as_told(node, status);
}

struct fuse_attr attributes_report(struct node *node, const struct statx *status)
{
    /* The zone drops cached data when the time differs at all, and nothing else can make it safely. */
    struct statx_timestamp modified = status->stx_mtime;
    bool is_shifted = node->told.must_differ && is_as_told(node, status);
    modified.tv_nsec ^= is_shifted;
    node->told = (struct version){status->stx_size, modified, !is_shifted && is_recent(modified), false};
    return (struct fuse_attr){
        .ino = inode_number(status->stx_dev_major, status->stx_dev_minor, status->stx_ino),
        .size = status->stx_size,
        .blocks = status->stx_blocks,
        .atime = (uint64_t)status->stx_atime.tv_sec,
        .mtime = (uint64_t)modified.tv_sec,
        .ctime = (uint64_t)status->stx_ctime.tv_sec,
        .atimensec = status->stx_atime.tv_nsec,
        .mtimensec = modified.tv_nsec,
        .ctimensec = status->stx_ctime.tv_nsec,
        .mode = status->stx_mode,
        .nlink = status->stx_nlink,
        .uid = status->stx_uid,
        .gid = status->stx_gid,
        .rdev = (status->stx_rdev_minor & 0xff) | status->stx_rdev_major << 8 |
                (status->stx_rdev_minor & ~0xffU) << 12,
        .blksize = S_ISREG(status->stx_mode) ? PREFERRED_BLOCK_SIZE : status->stx_blksize,
    };
}

static int reply_with_attributes(struct request *r, const struct statx *status)
{
    struct fuse_attr_out out = {.attr_valid = CACHE_SECONDS, .attr = attributes_report(r->node, status)};
    return reply(r, out);
}

/* A handle is the quickest way to a file, and the only one to a file without a name. */
static bool place_by_handle(const struct node *node, struct place *place)
{
    const struct handle *handle = LIST_FIRST(&node->handles);
    if (handle)
        *place = (struct place){handle->fd, S_ISDIR(node->type) ? "." : ""};
    return handle;
}

int serve_getattr(struct request *r)
{
    struct place place;
    struct statx status;
    int result = place_by_handle(r->node, &place) ? place_status(place, &status)
                                                  : node_locate(r->node, &place, &status);
    return result < 0 ? result : reply_with_attributes(r, &status);
}

static int set_mode(const struct node *node, struct place place, mode_t mode)
{
    if (S_ISLNK(node->type))
        return -EOPNOTSUPP;
    if (mode & (S_ISUID | S_ISGID)) {
        struct statx status;
        int result = S_ISDIR(node->type) ? place_status(place, &status) : -EPERM;
        return result < 0 ? result : or_errno(directory_set_mode(place.directory, status.stx_gid, mode));
    }
    return or_errno(*place.name ? fchmodat(place.directory, place.name, mode, 0)
                                : fchmod(place.directory, mode));
}

static int set_size(struct node *node, const struct fuse_setattr_in *in)
{
    const struct handle *handle = in->valid & FATTR_FH ? handle_find(in->fh) : NULL;
    if (handle && handle->access != O_RDONLY)
        return or_errno(ftruncate(handle->fd, (off_t)in->size));
    struct statx status;
    scoped_fd int fd = node_open(node, O_WRONLY, &status);
    return fd < 0 ? fd : or_errno(ftruncate(fd, (off_t)in->size));
}

static struct timespec time_to_set(bool is_given, bool is_now, uint64_t seconds, uint32_t nanoseconds)
{
    return (struct timespec){(time_t)seconds, !is_given ? UTIME_OMIT : is_now ? UTIME_NOW : nanoseconds};
}

static int change(const struct node *node, struct place place, const struct fuse_setattr_in *in)
{
    const int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
    uid_t uid = in->valid & FATTR_UID ? in->uid : (uid_t)-1;
    gid_t gid = in->valid & FATTR_GID ? in->gid : (gid_t)-1;
    if (in->valid & (FATTR_UID | FATTR_GID) && fchownat(place.directory, place.name, uid, gid, flags) < 0)
        return -errno;
    int result = in->valid & FATTR_MODE ? set_mode(node, place, in->mode & ALLPERMS) : 0;
    if (result < 0 || !(in->valid & (FATTR_ATIME | FATTR_MTIME)))
        return result;
    struct timespec times[] = {
        time_to_set(in->valid & FATTR_ATIME, in->valid & FATTR_ATIME_NOW, in->atime, in->atimensec),
        time_to_set(in->valid & FATTR_MTIME, in->valid & FATTR_MTIME_NOW, in->mtime, in->mtimensec),
    };
    return or_errno(utimensat(place.directory, place.name, times, flags));
}

/* The node's kernel clears set-id bits as a file changes, since the server lacks CAP_FSETID. */
int serve_setattr(struct request *r)
{
    const struct fuse_setattr_in *in = &r->in.setattr;
    /* To change who may open a device is as good as making one. */
    if (S_ISCHR(r->node->type) || S_ISBLK(r->node->type))
        return -EPERM;
    struct place place;
    struct statx status;
    int result = in->valid & FATTR_SIZE ? set_size(r->node, in) : 0;
    if (result < 0 ||
        (!place_by_handle(r->node, &place) && (result = node_locate(r->node, &place, &status)) < 0) ||
        (result = change(r->node, place, in)) < 0 || (result = place_status(place, &status)) < 0)
        return result;
    return reply_with_attributes(r, &status);
}

int serve_statfs(struct request *r)
{
    struct node *node = S_ISREG(r->node->type) || S_ISDIR(r->node->type) ? r->node : r->node->parent;
    scoped_fd int fd = handle_copy_or_open(node, O_PATH);
    struct statfs status;
    if (fd < 0 || fstatfs(fd, &status) < 0)
        return fd < 0 ? fd : -errno;
    struct fuse_statfs_out out = {{
        .blocks = status.f_blocks,
        .bfree = status.f_bfree,
        .bavail = status.f_bavail,
        .files = status.f_files,
        .ffree = status.f_ffree,
        .bsize = (uint32_t)status.f_bsize,
        .frsize = (uint32_t)status.f_frsize,
        .namelen = (uint32_t)status.f_namelen,
    }};
    return reply(r, out);
}
