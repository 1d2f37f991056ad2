#include "zone-init/devices.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "lib/file.h"
#include "lib/text.h"
#include "zone-init/directory.h"
#include "zone-init/mounts.h"
#include "zone-init/userns.h"

#define DEVICE_DEPTH_MAX 8
#define TERMINAL_GROUP 5

static const struct {
    const char *path;
    unsigned major, minor;
} standard_nodes[] = {
    {"/dev/null", 1, 3},   {"/dev/zero", 1, 5},    {"/dev/full", 1, 7},
    {"/dev/random", 1, 8}, {"/dev/urandom", 1, 9}, {"/dev/tty", 5, 0},
};

static const struct {
    const char *path, *target;
} standard_links[] = {
    {"/dev/fd", "/proc/self/fd"},       {"/dev/stdin", "/proc/self/fd/0"}, {"/dev/stdout", "/proc/self/fd/1"},
    {"/dev/stderr", "/proc/self/fd/2"}, {"/dev/ptmx", "pts/ptmx"},
};

static int make_standard_entries(struct err *e)
{
    for (size_t i = 0; i < COUNT_OF(standard_nodes); i++) {
        dev_t device = makedev(standard_nodes[i].major, standard_nodes[i].minor);
        if (mknod(standard_nodes[i].path, S_IFCHR | 0666, device) < 0)
            return err_sys(e, "make %s", standard_nodes[i].path);
    }
    for (size_t i = 0; i < COUNT_OF(standard_links); i++)
        if (symlink(standard_links[i].target, standard_links[i].path) < 0)
            return err_sys(e, "make %s", standard_links[i].path);
    if (mkdir("/dev/pts", 0755) < 0 || mkdir("/dev/shm", 0755) < 0 || mkdir("/dev/mqueue", 0755) < 0)
        return err_sys(e, "make the directories of /dev");
    return 0;
}

int device_files_find(struct device_files *files, char *const *patterns, size_t count, struct err *e)
{
    for (size_t i = 0; i < count; i++)
        glob(patterns[i], i ? GLOB_APPEND : 0, NULL, &files->paths);
    files->numbers = xcalloc(files->paths.gl_pathc + 1, sizeof *files->numbers);
    bool has_any = !count;
    for (size_t i = 0; i < files->paths.gl_pathc; i++) {
        struct stat status;
        const char *path = files->paths.gl_pathv[i];
        if (text_after(path, "/dev/") && stat(path, &status) == 0 && S_ISCHR(status.st_mode))
            files->numbers[i] = status.st_rdev, has_any = true;
    }
    return has_any
               ? 0
               : err_set(e, ENODEV,
                         "there is no device file such as %.100s; does the zone's kernel have the driver?",
                         patterns[0]);
}

void device_files_free(struct device_files *files)
{
    globfree(&files->paths);
    free(files->numbers);
}

static int add_file(const char *path, dev_t number, struct err *e)
{
    scoped_free char *directory = xstrndup(path, (size_t)(strrchr(path, '/') - path));
    if (dir_make(directory, 0755, e) < 0)
        return -1;
    if (mknod(path, S_IFCHR | 0666, number) < 0)
        return errno == EEXIST ? 0 : err_sys(e, "make %s", path);
    return mount_bind(path, path, e);
}

/* The container may make nodes, so no place that it can write may honour them. Its own keep
 * working because each is a mount of its own, made before /dev became nodev. */
static int allow_only_own_nodes(const struct device_files *files, struct err *e)
{
    for (size_t i = 0; i < files->paths.gl_pathc; i++)
        if (files->numbers[i] && add_file(files->paths.gl_pathv[i], files->numbers[i], e) < 0)
            return -1;
    for (size_t i = 0; i < COUNT_OF(standard_nodes); i++)
        if (mount_bind(standard_nodes[i].path, standard_nodes[i].path, e) < 0)
            return -1;
    return mount_set_flags("/dev", MS_NOSUID | MS_NODEV, e);
}

/* With its owner, so that the root of a user namespace gets no hold on the zone's disks. Fails with errno
 * set. */
static int copy_node(const char *path, const struct stat *original)
{
    /* udev opens these to every user of a node. */
    bool is_public = text_equal(path, "/dev/fuse") || text_equal(path, "/dev/net/tun");
    if (mknod(path, original->st_mode | (is_public ? 0666 : 0), original->st_rdev) < 0)
        return errno == EEXIST ? 0 : -1;
    return userns_exists() ? chown(path, original->st_uid, original->st_gid) : 0;
}

/* Copies the nodes in `name` under `parent` to `target`, but for those that are there already. */
static int copy_nodes(int parent, const char *name, const char *target, unsigned depth, struct err *e)
{
    scoped(directory_close) DIR *directory = directory_open(parent, name);
    if (!directory)
        return err_sys(e, "list the zone's %s", target);
    int source = dirfd(directory);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        struct stat status;
        if (entry->d_name[0] == '.' || text_equal(entry->d_name, "console") ||
            fstatat(source, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        scoped_free char *path = xasprintf("%s/%s", target, entry->d_name);
        if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) {
            if (copy_node(path, &status) < 0)
                return err_sys(e, "make %s", path);
        } else if (S_ISDIR(status.st_mode) && depth < DEVICE_DEPTH_MAX && mkdir(path, 0755) == 0) {
            if (copy_nodes(source, entry->d_name, path, depth + 1, e) < 0)
                return -1;
        }
    }
    return 0;
}

static int mount_terminals_for(uint64_t group, struct err *e)
{
    scoped_free char *options = xasprintf("ptmxmode=0666,mode=0620,gid=%ju", (uintmax_t)group);
    return mount_virtual("devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, options, e);
}

/* Half of kubelet's ids are past INT_MAX, and Linux 6.12's devpts parses this one as an int, through a long.
 */
static int mount_terminals(struct err *e)
{
    gid_t group = userns_outer_gid(TERMINAL_GROUP);
    if (mount_terminals_for(group, e) == 0)
        return 0;
    return e->code == EINVAL && group > INT32_MAX ? mount_terminals_for(group | ~(uint64_t)UINT32_MAX, e)
                                                  : -1;
}

int devices_mount(int shm, int zone_devices, const struct device_files *files, struct err *e)
{
    if (mount_virtual("tmpfs", "/dev", MS_NOSUID | MS_STRICTATIME, "mode=755,size=65536k", e) < 0 ||
        make_standard_entries(e) < 0 ||
        (zone_devices < 0 ? allow_only_own_nodes(files, e) : copy_nodes(zone_devices, ".", "/dev", 0, e)) <
            0 ||
        mount_terminals(e) < 0 || mount_virtual("mqueue", "/dev/mqueue", MS_INERT, NULL, e) < 0)
        return -1;
    return mount_attach(shm, "/dev/shm", e);
}

int devices_add_console(struct err *e)
{
    if (mknod("/dev/console", S_IFREG | 0600, 0) < 0)
        return err_sys(e, "make /dev/console");
    return mount_bind("/dev/pts/0", "/dev/console", e);
}
