#include "lib/file.h"

#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

int write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (count < 0)
            return -1;
        done += (size_t)count;
    }
    return 0;
}

ssize_t read_full(int fd, void *data, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, (char *)data + done, size - done));
        if (count < 0)
            return -1;
        if (count == 0)
            break;
        done += (size_t)count;
    }
    return (ssize_t)done;
}

char *file_read(int dir, const char *path, size_t limit, size_t *size, struct err *e)
{
    scoped_fd int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0) {
        err_record_errno(e, errno, "open %s", path);
        return NULL;
    }
    scoped_free char *data = NULL;
    size_t used = 0;
    for (size_t room = 4096;; room *= 2) {
        data = xreallocarray(data, 1, room);
        ssize_t count = read_full(fd, data + used, room - used);
        if (count < 0) {
            err_record_errno(e, errno, "read %s", path);
            return NULL;
        }
        used += (size_t)count;
        if (used > limit) {
            err_record(e, EFBIG, "%s is larger than the limit of %zu bytes", path, limit);
            return NULL;
        }
        if (used < room)
            break;
    }
    data[used] = '\0';
    if (size)
        *size = used;
    return pointer_take(data);
}

int file_write_text(int dir, const char *path, const char *text, struct err *e)
{
    scoped_fd int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write_all(fd, text, strlen(text)) < 0)
        return err_sys(e, "write %s", path);
    return 0;
}

int file_write_number(int dir, const char *path, uint64_t number, struct err *e)
{
    char text[24];
    snprintf(text, sizeof text, "%ju", (uintmax_t)number);
    return file_write_text(dir, path, text, e);
}

int file_replace(const char *path, const void *data, size_t size, mode_t mode, struct err *e)
{
    scoped_free char *aside = xasprintf("%s.XXXXXX", path);
    scoped_fd int fd = mkostemp(aside, O_CLOEXEC);
    if (fd < 0)
        return err_sys(e, "write %s", path);
    if (fchmod(fd, mode) < 0 || write_all(fd, data, size) < 0 || fsync(fd) < 0 || rename(aside, path) < 0) {
        int cause = errno;
        unlink(aside);
        return err_code(e, cause, "write %s", path);
    }
    scoped_fd int parent = open(dirname(aside), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0 || fsync(parent) < 0)
        return err_sys(e, "sync the directory of %s", path);
    return 0;
}

int dir_make(const char *path, mode_t mode, struct err *e)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT || !*path)
        return err_sys(e, "make directory %s", path);
    scoped_free char *prefix = xstrdup(path);
    for (char *slash = prefix; slash;) {
        slash = strchr(slash + 1, '/');
        if (slash)
            *slash = '\0';
        if (mkdir(prefix, mode) < 0 && errno != EEXIST)
            return err_sys(e, "make directory %s", prefix);
        if (slash)
            *slash = '/';
    }
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    (void)status, (void)kind, (void)position;
    return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

int tree_remove(const char *path, struct err *e)
{
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0 && errno != ENOENT)
        return err_sys(e, "remove %s", path);
    return 0;
}
