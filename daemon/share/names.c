/* Looking names up, and making, moving and removing them. */
#include <limits.h>
#include <stdio.h>

#include "daemon/share/confine.h"
#include "daemon/share/files.h"
#include "daemon/share/refusals.h"
#include "daemon/share/submounts.h"

static int learn(struct node *parent, struct place place, const struct statx *status, bool is_new,
                 struct fuse_entry_out *entry)
{
    if (status->stx_attributes & STATX_ATTR_MOUNT_ROOT && !submount_may_be_served(place, status))
        return -EACCES;
    struct node *node = node_learn(parent, place.name, status);
    if (!node)
        return refuse_for_lack_of_room();
    /* It has the inode of a file removed within the same tick of the clock, which the zone may still hold. */
    if (is_new && node->lookups > 1)
        node_renew(node);
    *entry = (struct fuse_entry_out){
        .nodeid = node->id,
        .generation = node->generation,
        .entry_valid = CACHE_SECONDS,
        .attr_valid = CACHE_SECONDS,
        .attr = attributes_report(node, status),
    };
    return 0;
}

int entry_look_up(struct node *parent, struct place place, struct fuse_entry_out *entry)
{
    struct statx status;
    int result = place_status(place, &status);
    return result < 0 ? result : learn(parent, place, &status, false, entry);
}

static int reply_with_entry(struct request *r, int directory, bool is_new)
{
    struct statx status;
    struct fuse_entry_out entry;
    int result;
    if ((result = place_status((struct place){directory, r->name}, &status)) < 0 ||
        (result = learn(r->node, (struct place){directory, r->name}, &status, is_new, &entry)) < 0)
        return result;
    return reply(r, entry);
}

int serve_lookup(struct request *r)
{
    int directory = node_directory(r->node);
    return directory < 0 ? directory : reply_with_entry(r, directory, false);
}

static void forget(uint64_t id, uint64_t lookups)
{
    struct node *node = node_find(id);
    if (node)
        node_forget(node, lookups);
}

int serve_forget(struct request *r)
{
    forget(r->header.nodeid, r->in.forget.nlookup);
    return NO_ANSWER;
}

int serve_batch_forget(struct request *r)
{
    struct fuse_forget_one one;
    size_t count = MIN(r->in.batch_forget.count, r->data_size / sizeof one);
    for (size_t i = 0; i < count; i++) {
        memcpy(&one, r->untrusted_data + i * sizeof one, sizeof one);
        atomic_signal_fence(memory_order_seq_cst);
        forget(one.nodeid, one.nlookup);
    }
    return NO_ANSWER;
}

int serve_readlink(struct request *r)
{
    struct place place;
    struct statx status;
    int result = node_locate(r->node, &place, &status);
    return result < 0 ? result : or_errno(readlinkat(place.directory, place.name, r->out, PATH_MAX - 1));
}

/* Returns the directory to make a file in, which will be the caller's. */
static int prepare_to_make(const struct request *r, mode_t mode)
{
    if (mode & (S_ISUID | S_ISGID))
        return -EPERM;
    if (r->header.uid == (uid_t)-1 || r->header.gid == (gid_t)-1)
        return -EOVERFLOW;
    int directory = node_directory(r->node);
    /* The file gets such a group anyway, and a file server on the network asks for a member of it. */
    struct statx status;
    bool sets_group = directory >= 0 && r->header.uid != 0 &&
                      place_status((struct place){directory, ""}, &status) == 0 && status.stx_mode & S_ISGID;
    act_as_user(r->header.uid);
    act_as_group(sets_group ? status.stx_gid : r->header.gid);
    return directory;
}

/* ENOENT can only mean that the directory was removed. Another may have its name by now. */
static int failure_to_make(void)
{
    return errno == ENOENT ? -ESTALE : -errno;
}

int serve_symlink(struct request *r)
{
    int directory = prepare_to_make(r, 0);
    if (directory < 0)
        return directory;
    return symlinkat(r->second, directory, r->name) < 0 ? failure_to_make()
                                                        : reply_with_entry(r, directory, true);
}

int serve_mknod(struct request *r)
{
    mode_t mode = r->in.mknod.mode & (S_IFMT | ALLPERMS);
    int directory = S_ISREG(mode) || S_ISFIFO(mode) || S_ISSOCK(mode) ? prepare_to_make(r, mode) : -EPERM;
    if (directory < 0)
        return directory;
    return mknodat(directory, r->name, mode, 0) < 0 ? failure_to_make()
                                                    : reply_with_entry(r, directory, true);
}

int serve_mkdir(struct request *r)
{
    int directory = prepare_to_make(r, 0);
    if (directory < 0)
        return directory;
    return mkdirat(directory, r->name, r->in.mkdir.mode & (ACCESSPERMS | S_ISVTX)) < 0
               ? failure_to_make()
               : reply_with_entry(r, directory, true);
}

int serve_create(struct request *r)
{
    const struct fuse_create_in *in = &r->in.create;
    int directory = handles_are_full() ? refuse_for_lack_of_room() : prepare_to_make(r, in->mode);
    if (directory < 0)
        return directory;
    int flags = (int)(in->flags & O_ACCMODE) | O_CREAT | O_EXCL | O_CLOEXEC;
    scoped_fd int fd = openat(directory, r->name, flags, in->mode & ALLPERMS);
    /* The zone has checked no permission on a file that came since it looked: ESTALE makes it look again. */
    if (fd < 0)
        return errno == EEXIST && !(in->flags & O_EXCL) ? -ESTALE : failure_to_make();
    struct statx status;
    struct {
        struct fuse_entry_out entry;
        struct fuse_open_out open;
    } out;
    int result;
    if ((result = place_status((struct place){fd, ""}, &status)) < 0 ||
        (result = learn(r->node, (struct place){directory, r->name}, &status, true, &out.entry)) < 0)
        return result;
    out.open = handle_add(node_find(out.entry.nodeid), fd_take(&fd), in->flags);
    return reply(r, out);
}

/* The walk to a second directory may close the first, so that one is copied. */
static int copy_of(int lent)
{
    return lent < 0 ? lent : or_errno(fcntl(lent, F_DUPFD_CLOEXEC, 0));
}

int serve_link(struct request *r)
{
    struct node *file = node_find(r->in.link.oldnodeid);
    if (!file)
        return -ESTALE;
    if (!file->parent || S_ISCHR(file->type) || S_ISBLK(file->type))
        return -EPERM;
    struct place place;
    struct statx status;
    int result = node_locate(file, &place, &status);
    scoped_fd int from = result < 0 ? result : copy_of(place.directory);
    int to = from < 0 ? from : node_directory(r->node);
    if (to < 0)
        return to;
    return linkat(from, place.name, to, r->name, 0) < 0 ? -errno : reply_with_entry(r, to, false);
}

int serve_remove(struct request *r)
{
    int directory = node_directory(r->node);
    int flags = r->header.opcode == FUSE_RMDIR ? AT_REMOVEDIR : 0;
    return directory < 0 ? directory : or_errno(unlinkat(directory, r->name, flags));
}

static void note_name(struct node *parent, int directory, const char *name)
{
    struct statx status;
    if (place_status((struct place){directory, name}, &status) == 0)
        node_moved(parent, name, &status);
}

int serve_rename(struct request *r)
{
    unsigned flags = r->in.rename.flags;
    if (flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE))
        return -EINVAL;
    struct node *target = node_find(r->in.rename.newdir);
    if (!target)
        return -ESTALE;
    scoped_fd int from = copy_of(node_directory(r->node));
    int to = from < 0 ? from : node_directory(target);
    if (to < 0)
        return to;
    if (renameat2(from, r->name, to, r->second, flags) < 0)
        return -errno;
    /* Losing a child could free it. */
    r->node->lookups++;
    note_name(target, to, r->second);
    if (flags & RENAME_EXCHANGE)
        note_name(r->node, from, r->name);
    node_forget(r->node, 1);
    return 0;
}
