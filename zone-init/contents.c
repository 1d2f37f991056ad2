#include "zone-init/contents.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/text.h"
#include "zone-init/directory.h"
#include "zone-init/path.h"

#define ENTRY(kind) HEDGE__IDM__ENTRY__KIND__##kind
#define OPEN_SAFELY (O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
#define ASIDE_NAMES_MAX 100

/* What a deletion leaves: these paths, sorted, what containers are mounted on, and the way to either. */
struct spared {
    char **paths;
    size_t count;
};

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int delete_name(int dir, const char *path, const struct spared *spared, unsigned depth, struct err *e);

static int delete_below(int dir, const char *name, const char *path, const struct spared *spared,
                        unsigned depth, struct err *e)
{
    if (depth == PATH_DEPTH_MAX)
        return err_set(e, ELOOP, "\"%.256s\" is more than %d directories deep", path, PATH_DEPTH_MAX);
    scoped(directory_close) DIR *directory = directory_open(dir, name);
    if (!directory)
        return errno == ENOENT ? 0 : err_sys(e, "list \"%.256s\"", path);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        scoped_free char *inner = xasprintf("%s%s%s", path, *path ? "/" : "", entry->d_name);
        if (delete_name(dirfd(directory), inner, spared, depth + 1, e) < 0)
            return -1;
    }
    return 0;
}

/* `path` ends in a name of `dir`. `spared` may be NULL. */
static int delete_name(int dir, const char *path, const struct spared *spared, unsigned depth, struct err *e)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    struct stat status;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : err_sys(e, "look at \"%.256s\"", path);
    bool is_directory = S_ISDIR(status.st_mode);
    if (is_directory && delete_below(dir, name, path, spared, depth, e) < 0)
        return -1;
    if (spared && (bsearch(&path, spared->paths, spared->count, sizeof path, compare_paths) ||
                   ((is_directory || S_ISREG(status.st_mode)) && path_was_made(dir, name))))
        return 0;
    if (unlinkat(dir, name, is_directory ? AT_REMOVEDIR : 0) == 0 || errno == ENOENT ||
        (spared && errno == ENOTEMPTY))
        return 0;
    return err_sys(e, "delete \"%.256s\"", path);
}

static int prune(int root, const Volume *volume, struct err *e)
{
    scoped_free char **paths = xcalloc(volume->n_kept + 1, sizeof *paths);
    for (size_t i = 0; i < volume->n_kept; i++)
        paths[i] = volume->kept[i];
    qsort(paths, volume->n_kept, sizeof *paths, compare_paths);
    return delete_below(root, ".", "", &(struct spared){paths, volume->n_kept}, 0, e);
}

int contents_set_attributes(int fd, const Attributes *attributes, struct err *e)
{
    if (!attributes)
        return 0;
    struct stat status;
    if (fstat(fd, &status) < 0)
        return err_sys(e, "look at it");
    bool new_owner = status.st_uid != attributes->uid || status.st_gid != attributes->gid;
    if (new_owner && fchownat(fd, "", attributes->uid, attributes->gid, AT_EMPTY_PATH) < 0)
        return err_sys(e, "give it to %u:%u", attributes->uid, attributes->gid);
    /* A change of owner clears the set-id bits. */
    mode_t mode = attributes->mode & ALLPERMS;
    if (!S_ISLNK(status.st_mode) && (new_owner || (status.st_mode & ALLPERMS) != mode) &&
        fchmod(fd, mode) < 0)
        return err_sys(e, "set its mode");
    return 0;
}

static int put_directory(int dir, const char *name, const Entry *entry, struct err *e)
{
    if (mkdirat(dir, name, entry->attributes ? 0700 : 0755) < 0 && errno != EEXIST)
        return err_sys(e, "make it");
    scoped_fd int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | OPEN_SAFELY);
    return fd < 0 ? err_sys(e, "open it") : contents_set_attributes(fd, entry->attributes, e);
}

static bool holds(int fd, const Entry *entry)
{
    char piece[16 * KIB];
    for (size_t done = 0; done < entry->data.len; done += sizeof piece) {
        size_t size = MIN(sizeof piece, entry->data.len - done);
        if (pread(fd, piece, size, (off_t)(entry->offset + done)) != (ssize_t)size ||
            memcmp(piece, entry->data.data + done, size) != 0)
            return false;
    }
    return true;
}

static bool has_size(int fd, const Entry *entry)
{
    return lseek(fd, 0, SEEK_END) == (off_t)entry->size;
}

static int write_file(int fd, const Entry *entry, struct err *e)
{
    if (!holds(fd, entry) && (lseek(fd, (off_t)entry->offset, SEEK_SET) < 0 ||
                              write_all(fd, entry->data.data, entry->data.len) < 0))
        return err_sys(e, "write it");
    if (!has_size(fd, entry) && ftruncate(fd, (off_t)entry->size) < 0)
        return err_sys(e, "set its size");
    return 0;
}

/* Opening it for writing is already an event for a watcher, and fails for a program that is running. */
static int put_file(int dir, const char *name, const Entry *entry, struct err *e)
{
    scoped_fd int fd = openat(dir, name, O_RDONLY | OPEN_SAFELY);
    if (fd < 0 || !has_size(fd, entry) || !holds(fd, entry)) {
        fd_close(&fd);
        fd = openat(dir, name, O_RDWR | O_CREAT | OPEN_SAFELY, entry->attributes ? 0600 : 0644);
        if (fd < 0)
            return err_sys(e, "open it");
        if (write_file(fd, entry, e) < 0)
            return -1;
    }
    return contents_set_attributes(fd, entry->attributes, e);
}

static int own_link(int dir, const char *name, const Entry *entry, struct err *e)
{
    scoped_fd int fd = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? err_sys(e, "open it") : contents_set_attributes(fd, entry->attributes, e);
}

static int put_link(int dir, const char *name, const Entry *entry, struct err *e)
{
    scoped_free char *target = xstrndup(entry->data.len ? (char *)entry->data.data : "", entry->data.len);
    if (strlen(target) != entry->data.len)
        return err_set(e, EINVAL, "its target holds a NUL byte");
    char present[PATH_MAX] = "";
    if (readlinkat(dir, name, present, sizeof present - 1) > 0 && text_equal(present, target))
        return own_link(dir, name, entry, e);

    /* NAME_tmp may be another name of the volume. */
    char aside[NAME_MAX + 1];
    snprintf(aside, sizeof aside, "%.240s_tmp", name);
    for (int tries = 1; symlinkat(target, dir, aside) < 0; tries++) {
        if (errno != EEXIST || tries == ASIDE_NAMES_MAX)
            return err_sys(e, "make it");
        snprintf(aside, sizeof aside, "%.240s_tmp%d", name, tries);
    }
    int result = own_link(dir, aside, entry, e);
    if (result == 0 && renameat(dir, aside, dir, name) < 0)
        result = err_sys(e, "move it into place");
    if (result < 0)
        unlinkat(dir, aside, 0);
    return result;
}

static const struct {
    mode_t type;
    int (*put)(int dir, const char *name, const Entry *entry, struct err *e);
} kinds[] = {
    [ENTRY(DIRECTORY)] = {S_IFDIR, put_directory},
    [ENTRY(FILE)] = {S_IFREG, put_file},
    [ENTRY(LINK)] = {S_IFLNK, put_link},
};

static int check_entry(const Entry *entry, struct err *e)
{
    if ((size_t)entry->kind >= COUNT_OF(kinds))
        return err_set(e, EINVAL, "its kind is unknown");
    scoped_free char *clean = path_clean(entry->path);
    if (!text_equal(clean, entry->path) || (!*clean && entry->kind != ENTRY(DIRECTORY)))
        return err_set(e, EINVAL, "that is not a plain path within the volume");
    if (entry->kind == ENTRY(FILE) && (entry->size > INT64_MAX || entry->offset > entry->size ||
                                       entry->data.len > entry->size - entry->offset))
        return err_set(e, EINVAL, "its data does not lie within its size");
    return 0;
}

static int put_entry(int root, const Entry *entry, struct err *e)
{
    if (check_entry(entry, e) < 0)
        return -1;
    const char *name;
    scoped_free char *parent = path_split(*entry->path ? entry->path : ".", &name);
    scoped_fd int dir = path_open(root, parent, PATH_NO_LINKS, O_PATH | O_DIRECTORY);
    if (dir < 0)
        return path_fail(parent, PATH_NO_LINKS, e);
    struct stat status;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        (status.st_mode & S_IFMT) != kinds[entry->kind].type && delete_name(dir, entry->path, NULL, 0, e) < 0)
        return -1;
    return kinds[entry->kind].put(dir, name, entry, e);
}

int contents_put(int root, const Volume *volume, struct err *e)
{
    for (size_t i = 0; i < volume->n_entries; i++)
        if (put_entry(root, volume->entries[i], e) < 0)
            return err_wrap(e, "put \"%.256s\"", volume->entries[i]->path);
    return volume->prune ? prune(root, volume, e) : 0;
}

ssize_t contents_read_end(int root, const char *path, void *data, size_t size, struct err *e)
{
    scoped_fd int fd = path_open(root, path, PATH_LINKS_WITHIN, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return path_fail(path, PATH_LINKS_WITHIN, e);
    if (!S_ISREG(status.st_mode))
        return err_set(e, EINVAL, "\"%.256s\" is not a regular file", path);
    ssize_t count = pread(fd, data, size, MAX(status.st_size - (off_t)size, 0));
    return count < 0 ? err_sys(e, "read \"%.256s\"", path) : count;
}

int contents_open_part(int root, const char *sub_path, struct err *e)
{
    struct stat status;
    if (fstat(root, &status) < 0)
        return err_sys(e, "look at the volume");
    return path_open_or_make(root, sub_path, PATH_LINKS_WITHIN, status.st_mode, status.st_mode & ALLPERMS, e);
}
