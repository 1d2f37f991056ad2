#include "zone-init/path.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "lib/text.h"

#define MADE_MARK "trusted.hedge.made"
#define OPEN_TRIES_MAX 64

int path_open(int root, const char *path, enum path_links links, int flags)
{
    static const uint64_t resolve[] = {
        [PATH_NO_LINKS] = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
        [PATH_LINKS_WITHIN] = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS,
        [PATH_LINKS_ROOTED] = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = resolve[links]};
    /* The kernel gives up on a ".." whenever anything is renamed or mounted meanwhile. */
    for (int tries = 1;; tries++) {
        int fd = (int)syscall(SYS_openat2, root, *path ? path : ".", &how, sizeof how);
        if (fd >= 0 || errno != EAGAIN || tries == OPEN_TRIES_MAX)
            return fd;
    }
}

int path_fail(const char *path, enum path_links links, struct err *e)
{
    if (errno == EXDEV)
        return err_set(e, EXDEV, "\"%.256s\" leads out of the volume", path);
    if (errno == ELOOP && links == PATH_NO_LINKS)
        return err_set(e, ELOOP, "\"%.256s\" leads through a link", path);
    return err_sys(e, "open \"%.256s\"", path);
}

char *path_split(const char *path, const char **name)
{
    const char *slash = strrchr(path, '/');
    *name = slash ? slash + 1 : path;
    return xstrndup(path, slash ? MAX((size_t)(slash - path), 1) : 0);
}

char *path_clean(const char *path)
{
    char *clean = xcalloc(strlen(path) + 1, 1), *end = clean;
    while (*(path += strspn(path, "/"))) {
        size_t length = strcspn(path, "/");
        if (length == 2 && text_after(path, "..")) {
            end = memrchr(clean, '/', (size_t)(end - clean)) ?: clean;
        } else if (length > 1 || *path != '.') {
            if (end > clean)
                *end++ = '/';
            end = mempcpy(end, path, length);
        }
        path += length;
    }
    *end = '\0';
    return clean;
}

bool path_was_made(int dir, const char *name)
{
    scoped_fd int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd >= 0 && fgetxattr(fd, MADE_MARK, NULL, 0) >= 0;
}

/* Fails with errno set. A filesystem that cannot hold the mark goes without. */
static int make_name(int dir, const char *name, mode_t mode)
{
    if ((S_ISDIR(mode) ? mkdirat(dir, name, mode & ALLPERMS) : mknodat(dir, name, mode, 0)) < 0)
        return errno == EEXIST ? 0 : -1;
    struct statfs filesystem;
    if (fstatfs(dir, &filesystem) == 0 && filesystem.f_type == OVERLAYFS_SUPER_MAGIC)
        return 0;
    scoped_fd int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    fsetxattr(fd, MADE_MARK, "", 0, 0);
    return fchmod(fd, mode & ALLPERMS);
}

struct maker {
    int root;
    enum path_links links;
    mode_t parent_mode;
};

static int open_or_make(const struct maker *maker, const char *path, mode_t mode, unsigned depth)
{
    int fd = path_open(maker->root, path, maker->links, O_PATH);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    if (depth == PATH_DEPTH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    const char *name;
    scoped_free char *parent_path = path_split(path, &name);
    scoped_fd int parent = open_or_make(maker, parent_path, S_IFDIR | maker->parent_mode, depth + 1);
    if (parent < 0)
        return -1;
    scoped_free char *target = xcalloc(PATH_MAX + 1, 1);
    if (readlinkat(parent, name, target, PATH_MAX) > 0) {
        scoped_free char *followed =
            *target == '/' || !*parent_path ? xstrdup(target) : xasprintf("%s/%s", parent_path, target);
        return open_or_make(maker, followed, mode, depth + 1);
    }
    if (*name && make_name(parent, name, mode) < 0)
        return -1;
    return path_open(maker->root, path, maker->links, O_PATH);
}

int path_open_or_make(int root, const char *path, enum path_links links, mode_t mode, mode_t parent_mode,
                      struct err *e)
{
    int fd = open_or_make(&(struct maker){root, links, parent_mode}, path, mode, 0);
    return fd < 0 ? path_fail(path, links, e) : fd;
}
