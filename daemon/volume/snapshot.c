#include "daemon/volume/snapshot.h"

#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/fingerprint.h"
#include "lib/text.h"
#include "lib/units.h"

/* A source that differs at each of this many readings is taken as it was last seen. */
enum { READINGS_MAX = 4 };

struct reading {
    struct snapshot *snapshot;
    size_t data_size, paths_size, directory_count;
};

static struct attributes attributes_of(const struct stat *status)
{
    return (struct attributes){status->st_mode & ALLPERMS, status->st_uid, status->st_gid};
}

static int refuse_size(struct err *e)
{
    return err_set(e, EFBIG, "it holds more than the limit of %s", size_format(SNAPSHOT_DATA_MAX).text);
}

static int add(struct reading *reading, Hedge__Idm__Entry__Kind kind, const char *path,
               const struct stat *status, const void *data, size_t size, struct err *e)
{
    struct snapshot *snapshot = reading->snapshot;
    if (snapshot->count == SNAPSHOT_NAMES_MAX)
        return err_set(e, E2BIG, "it holds more than the limit of %d names", SNAPSHOT_NAMES_MAX);
    if (strlen(path) >= PATH_MAX)
        return err_code(e, ENAMETOOLONG, "%.200s...", path);
    if ((reading->paths_size += strlen(path)) > SNAPSHOT_PATHS_SIZE_MAX)
        return err_set(e, E2BIG, "its paths together are over the limit of %s",
                       size_format(SNAPSHOT_PATHS_SIZE_MAX).text);
    if ((reading->data_size += size) > SNAPSHOT_DATA_MAX)
        return refuse_size(e);
    if (powerof2(snapshot->count + 1))
        snapshot->entries =
            xreallocarray(snapshot->entries, 2 * snapshot->count + 1, sizeof *snapshot->entries);
    snapshot->entries[snapshot->count++] =
        (struct snapshot_entry){kind, xstrdup(path), attributes_of(status), xmemdup(data, size), size};
    return 0;
}

/* What went away after it was listed is simply not there. */
static int fail_unless_gone(const char *path, struct err *e)
{
    return errno == ENOENT ? 0 : err_sys(e, "%.200s", path);
}

static int add_file(struct reading *reading, int file, const char *path, struct err *e)
{
    struct stat status;
    if (fstat(file, &status) < 0)
        return err_sys(e, "%.200s", path);
    if (!S_ISREG(status.st_mode))
        return err_set(e, EAGAIN, "%.200s was replaced while it was read", path);
    if ((uint64_t)status.st_size > SNAPSHOT_DATA_MAX - reading->data_size)
        return refuse_size(e);
    scoped_free uint8_t *data = xreallocarray(NULL, 1, (size_t)status.st_size + 1);
    ssize_t size = read_full(file, data, (size_t)status.st_size);
    return size < 0 ? err_sys(e, "%.200s", path)
                    : add(reading, ENTRY_KIND(FILE), path, &status, data, (size_t)size, e);
}

static int read_directory(struct reading *reading, int directory, const char *prefix, int depth,
                          struct err *e);

/* NOLINTNEXTLINE(misc-no-recursion): SNAPSHOT_DEPTH_MAX bounds it */
static int read_name(struct reading *reading, int directory, const char *name, const char *path, int depth,
                     struct err *e)
{
    struct stat status;
    if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_unless_gone(path, e);
    if (S_ISLNK(status.st_mode)) {
        char target[PATH_MAX];
        ssize_t size = readlinkat(directory, name, target, sizeof target);
        return size < 0 ? fail_unless_gone(path, e)
                        : add(reading, ENTRY_KIND(LINK), path, &status, target, (size_t)size, e);
    }
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return err_set(e, EINVAL, "%.200s is a socket, pipe or device, which cannot be copied", path);
    scoped_fd int fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return fail_unless_gone(path, e);
    if (S_ISREG(status.st_mode))
        return add_file(reading, fd, path, e);
    if (depth == SNAPSHOT_DEPTH_MAX)
        return err_set(e, E2BIG, "it is deeper than the limit of %d directories", SNAPSHOT_DEPTH_MAX);
    if (++reading->directory_count > SNAPSHOT_DIRECTORIES_MAX)
        return err_set(e, E2BIG, "it holds more than the limit of %d directories", SNAPSHOT_DIRECTORIES_MAX);
    scoped_free char *prefix = xasprintf("%s/", path);
    if (add(reading, ENTRY_KIND(DIRECTORY), path, &status, "", 0, e) < 0)
        return -1;
    return read_directory(reading, fd_take(&fd), prefix, depth + 1, e);
}

/* Takes over `directory`. NOLINTNEXTLINE(misc-no-recursion) */
static int read_directory(struct reading *reading, int directory, const char *prefix, int depth,
                          struct err *e)
{
    DIR *listing = fdopendir(directory);
    if (!listing) {
        fd_close(&directory);
        return err_sys(e, "list ./%.200s", prefix);
    }
    int result = 0;
    for (const struct dirent *entry; result == 0 && (errno = 0, entry = readdir(listing));) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        scoped_free char *path = xasprintf("%s%s", prefix, entry->d_name);
        result = read_name(reading, dirfd(listing), entry->d_name, path, depth, e);
    }
    if (result == 0 && errno)
        result = err_sys(e, "list ./%.200s", prefix);
    closedir(listing);
    return result;
}

static int compare_entries(const void *left, const void *right)
{
    const struct snapshot_entry *a = left, *b = right;
    return (a->kind == ENTRY_KIND(LINK)) - (b->kind == ENTRY_KIND(LINK)) ?: strcmp(a->path, b->path);
}

/* The digest only spares a zone an update that would change nothing. */
static void finish(struct snapshot *snapshot)
{
    if (snapshot->count)
        qsort(snapshot->entries, snapshot->count, sizeof *snapshot->entries, compare_entries);
    uint64_t digest = fingerprint_add(FINGERPRINT_START, &snapshot->root, sizeof snapshot->root);
    for (size_t i = 0; i < snapshot->count; i++) {
        const struct snapshot_entry *entry = &snapshot->entries[i];
        uint64_t numbers[] = {entry->kind, entry->size};
        digest = fingerprint_add(digest, numbers, sizeof numbers);
        digest = fingerprint_add(digest, &entry->attributes, sizeof entry->attributes);
        digest = fingerprint_add(digest, entry->path, strlen(entry->path) + 1);
        digest = fingerprint_add(digest, entry->data, entry->size);
    }
    snapshot->digest = digest ?: 1;
}

static int read_source(const char *source, struct snapshot *snapshot, struct err *e)
{
    struct reading reading = {.snapshot = snapshot};
    struct stat status;
    if (stat(source, &status) < 0)
        return err_set(e, errno, "%s", strerror(errno));
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return err_set(e, EINVAL, "it is a socket, pipe or device, which cannot be copied");
    scoped_fd int fd = open(source, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return err_set(e, errno, "%s", strerror(errno));
    snapshot->is_file = S_ISREG(status.st_mode);
    snapshot->root = snapshot->is_file ? (struct attributes){.mode = 0755} : attributes_of(&status);
    if ((snapshot->is_file ? add_file(&reading, fd, SNAPSHOT_FILE_NAME, e)
                           : read_directory(&reading, fd_take(&fd), "", 0, e)) < 0)
        return -1;
    finish(snapshot);
    return 0;
}

/* One reading that overlaps kubelet's update could have `..data` lead to half a directory. Two that agree
 * cannot. */
int snapshot_take(const char *source, struct snapshot *snapshot, struct err *e)
{
    *snapshot = (struct snapshot){0};
    for (int readings = 0; readings < READINGS_MAX; readings++) {
        uint64_t before = snapshot->digest;
        snapshot_free(snapshot);
        if (read_source(source, snapshot, e) < 0) {
            snapshot_free(snapshot);
            return -1;
        }
        if (snapshot->digest == before)
            break;
    }
    return 0;
}

int snapshot_take_root(const char *directory, struct snapshot *snapshot, struct err *e)
{
    struct stat status;
    *snapshot = (struct snapshot){0};
    if (stat(directory, &status) < 0)
        return err_set(e, errno, "%s", strerror(errno));
    if (!S_ISDIR(status.st_mode))
        return err_set(e, ENOTDIR, "it is not a directory");
    snapshot->root = attributes_of(&status);
    finish(snapshot);
    return 0;
}

void snapshot_free(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->count; i++) {
        free(snapshot->entries[i].path);
        free(snapshot->entries[i].data);
    }
    free(snapshot->entries);
    *snapshot = (struct snapshot){0};
}
