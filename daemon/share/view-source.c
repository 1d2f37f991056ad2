#include "daemon/share/view-source.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "daemon/share/policy-paths.h"
#include "daemon/share/policy.h"
#include "lib/message.h"
#include "lib/text.h"

/* null, zero, full, random, urandom, fuse and tun: a zone gets its own, and nothing of the node. */
static const struct {
    unsigned major, minor;
} devices_of_every_kernel[] = {{1, 3}, {1, 5}, {1, 7}, {1, 8}, {1, 9}, {10, 229}, {10, 200}};

struct source {
    const Hedge__Share__Order *order;
    struct mount_table table;
    int fd;
    struct statx status;
    char path[PATH_MAX];
};

static void source_free(struct source *source)
{
    mount_table_free(&source->table);
    fd_close(&source->fd);
}

static int open_path(int directory, const char *path, uint64_t resolve)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = resolve};
    return (int)syscall(SYS_openat2, directory, path, &how, sizeof how);
}

static int locate(struct source *source, struct err *e)
{
    scoped_free char *link = xasprintf("/proc/self/fd/%d", source->fd);
    ssize_t length = readlink(link, source->path, sizeof source->path - 1);
    if (length < 0 || statx(source->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
                            STATX_BASIC_STATS | STATX_MNT_ID, &source->status) < 0)
        return err_sys(e, "look at it");
    source->path[length] = '\0';
    mount_table_free(&source->table);
    if (mount_table_read(&source->table, e) < 0)
        return -1;
    if (!mount_table_by_id(&source->table, source->status.stx_mnt_id))
        return err_set(e, ENOENT, "it has been unmounted");
    return 0;
}

/* `rest` is "", or what is to be made below the source. */
static enum verdict judge(const struct source *source, const char *rest, struct err *e)
{
    scoped_free char *path = path_extend(source->path, rest);
    struct place place = {path, mount_table_by_id(&source->table, source->status.stx_mnt_id),
                          text_equal(path, source->order->source)};
    scoped_message Hedge__Share__Policy *policy = policy_without_links(source->order->policy, &source->table);
    return policy_judge(policy, &source->table, place, e);
}

static int make_below(struct source *source, char *rest, struct err *e)
{
    for (const char *name; (name = strsep(&rest, "/"));) {
        if (!*name)
            continue;
        if (mkdirat(source->fd, name, 0755) < 0 && errno != EEXIST)
            return err_sys(e, "make the directory %.200s", name);
        scoped_fd int parent = source->fd;
        if ((source->fd = open_path(parent, name, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS)) < 0)
            return err_sys(e, "open %.200s", name);
    }
    return 0;
}

/* Nothing is made where the zone could not have it to write. */
static int make_missing(struct source *source, struct err *e)
{
    scoped_free char *known = xstrdup(source->order->source);
    size_t length = 0;
    do
        known[length = (size_t)(strrchr(known, '/') - known)] = '\0';
    while ((source->fd = open_path(AT_FDCWD, length ? known : "/", RESOLVE_NO_MAGICLINKS)) < 0 &&
           errno == ENOENT && length);
    if (source->fd < 0)
        return err_sys(e, "open %.300s", known);
    scoped_free char *rest = xstrdup(source->order->source + length), *enclosed = xasprintf("%s/", rest);
    if (strstr(enclosed, "/../") || strstr(enclosed, "/./") || strstr(rest, "//"))
        return err_code(e, ENOENT, "open it");
    if (locate(source, e) < 0 || judge(source, rest, e) != VERDICT_WRITABLE)
        return -1;
    return make_below(source, rest, e);
}

static int find(struct source *source, struct err *e)
{
    const Hedge__Share__Order *order = source->order;
    source->fd = open_path(AT_FDCWD, order->source, RESOLVE_NO_MAGICLINKS);
    if (source->fd < 0 && (errno != ENOENT || !order->create_missing))
        return err_sys(e, "open it");
    return source->fd < 0 && make_missing(source, e) < 0 ? -1 : locate(source, e);
}

static int check_policy(const struct source *source, Hedge__Share__Opened *opened, struct err *e)
{
    enum verdict verdict = judge(source, "", e);
    opened->is_read_only = verdict == VERDICT_READ_ONLY;
    /* Under a volume that may only be read, no mount is writable either. */
    bool can_write = !source->order->read_only || (source->order->only_top_read_only && opened->has_mounts);
    return verdict == VERDICT_REFUSED || (opened->is_read_only && can_write) ? -1 : 0;
}

static int describe_character_device(const struct source *source, Hedge__Share__Opened *opened, struct err *e)
{
    opened->kind = OPENED_KIND(CHARACTER_DEVICE);
    for (size_t i = 0; i < COUNT_OF(devices_of_every_kernel); i++)
        if (devices_of_every_kernel[i].major == opened->major &&
            devices_of_every_kernel[i].minor == opened->minor)
            return 0;
    return err_set(e, ENOTSUP, "%.200s is a character device of the node's kernel, which a zone cannot reach",
                   source->path);
}

/* The manager of volumes hands a device over as a link in the zone's own directory. */
static int describe_block_device(const struct source *source, Hedge__Share__Opened *opened, struct err *e)
{
    const Hedge__Share__Order *order = source->order;
    const char *own = order->policy->own_directory;
    opened->kind = OPENED_KIND(BLOCK_DEVICE);
    bool is_handed_over =
        order->only_device && *own && path_below(order->source, own) && !strstr(order->source, "/..");
    /* Anyone who can write to a volume may have made a node there, for any device. */
    if (!text_equal(mount_table_by_id(&source->table, source->status.stx_mnt_id)->type, "devtmpfs") &&
        !is_handed_over)
        return err_set(e, EPERM, "%.300s is a block device outside /dev", source->path);
    if (!is_handed_over && check_policy(source, opened, e) < 0)
        return -1;
    scoped_free char *link = xasprintf("/proc/self/fd/%d", source->fd);
    scoped_fd int device = open(link, O_RDONLY | O_EXCL | O_NONBLOCK | O_CLOEXEC);
    int is_read_only = 0;
    if (device < 0 && errno == EBUSY)
        return err_set(e, EBUSY, "the node itself uses %.200s, as for a mounted filesystem", source->path);
    if (device < 0 || ioctl(device, BLKROGET, &is_read_only) < 0)
        return err_sys(e, "open %.200s", source->path);
    opened->is_read_only |= is_read_only;
    return 0;
}

static int describe_files(const struct source *source, Hedge__Share__Opened *opened, struct err *e)
{
    const struct mount_table *table = &source->table;
    const struct mount_entry *mount = mount_table_by_id(table, source->status.stx_mnt_id);
    opened->kind = S_ISDIR(source->status.stx_mode) ? OPENED_KIND(DIRECTORY) : OPENED_KIND(FILE);
    opened->has_mounts = source->order->follows_mounts;
    for (size_t i = 0; i < table->count; i++)
        opened->has_mounts |= *(path_below(table->entries[i].point, source->path) ?: "") != '\0';
    if (check_policy(source, opened, e) < 0)
        return -1;
    if (source->order->follows_mounts && !mount->propagates)
        return err_set(e, EINVAL, "it cannot follow the node's mounts, since %.200s is a private mount",
                       mount->point);
    struct statvfs filesystem;
    if (fstatvfs(source->fd, &filesystem) < 0)
        return err_sys(e, "look at its filesystem");
    opened->is_read_only |= (filesystem.f_flag & ST_RDONLY) != 0;
    return 0;
}

static int describe(const struct source *source, Hedge__Share__Opened *opened, struct err *e)
{
    const struct statx *status = &source->status;
    opened->major = status->stx_rdev_major, opened->minor = status->stx_rdev_minor;
    opened->mode = status->stx_mode & ACCESSPERMS;
    opened->uid = status->stx_uid, opened->gid = status->stx_gid;
    if (S_ISCHR(status->stx_mode))
        return describe_character_device(source, opened, e);
    if (S_ISBLK(status->stx_mode))
        return describe_block_device(source, opened, e);
    if (source->order->only_device)
        return err_set(e, ENODEV, "it is not a device");
    if (S_ISDIR(status->stx_mode) || S_ISREG(status->stx_mode))
        return describe_files(source, opened, e);
    return err_set(e, ENOTSUP, "it is a %s of the node's kernel, which a zone cannot reach",
                   S_ISSOCK(status->stx_mode) ? "socket" : "pipe");
}

int view_source_open(const Hedge__Share__Order *order, Hedge__Share__Opened *opened, struct err *e)
{
    if (!order->policy || *order->source != '/')
        return err_set(e, EINVAL, "an order needs a policy and an absolute path");
    scoped(source_free) struct source source = {order, .fd = -1};
    return find(&source, e) < 0 || describe(&source, opened, e) < 0 ? -1 : fd_take(&source.fd);
}
