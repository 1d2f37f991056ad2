#include "daemon/volume/disk-file.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "daemon/disk/scratch.h"

/* A loop device lets go of its file a moment after its zone has stopped. */
enum { LOCK_TRIES = 40, LOCK_PAUSE_MS = 50 };

/* Made aside, so that no zone finds half of one. */
static int create(const char *path, uint64_t size, struct err *e)
{
    static struct scratch_template *template;
    if (!template && !(template = scratch_template_make(size, true, e)))
        return -1;
    scoped_free char *aside = xasprintf("%s.new", path);
    scoped_fd int file = scratch_create(template, aside, e);
    if (file >= 0 && fsync(file) == 0 && rename(aside, path) == 0)
        return 0;
    if (file >= 0)
        err_record_errno(e, errno, "create %s", path);
    unlink(aside);
    return -1;
}

static int create_if_missing(const char *path, uint64_t size, struct err *e)
{
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&one_at_a_time);
    struct stat status;
    int result = lstat(path, &status) < 0 && errno == ENOENT ? create(path, size, e) : 0;
    pthread_mutex_unlock(&one_at_a_time);
    return result;
}

int disk_file_open(const char *directory, uint64_t size, struct err *e)
{
    scoped_free char *path = xasprintf("%s/" DISK_FILE_NAME, directory);
    if (create_if_missing(path, size, e) < 0)
        return -1;
    scoped_fd int found = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (found < 0 || fstat(found, &status) < 0)
        return err_sys(e, "open " DISK_FILE_NAME);
    /* Anyone may write to an emptyDir, and must not have a zone given some other file that way. */
    if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || status.st_nlink != 1 || !status.st_size)
        return err_set(e, EINVAL, "its " DISK_FILE_NAME " was not made by zoned");
    scoped_free char *checked = xasprintf("/proc/self/fd/%d", found);
    scoped_fd int file = open(checked, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return err_sys(e, "open " DISK_FILE_NAME);
    for (int tries = 0; flock(file, LOCK_EX | LOCK_NB) < 0; tries++) {
        if (errno != EWOULDBLOCK)
            return err_sys(e, "lock " DISK_FILE_NAME);
        if (tries == LOCK_TRIES)
            return err_set(e, EBUSY, "its disk is in use by a zone");
        poll(NULL, 0, LOCK_PAUSE_MS);
    }
    return fd_take(&file);
}
