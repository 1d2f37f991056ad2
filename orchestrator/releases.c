#include "orchestrator/releases.h"

#include <dirent.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>

#include "lib/file.h"
#include "lib/fingerprint.h"
#include "lib/text.h"

#define RUNNING RELEASES_DIRECTORY "/running"
#define PARTIAL RELEASES_DIRECTORY "/partial"
#define HELPERS "libexec/hedge"
#define PROGRAM_MAX (256 * MIB)

int releases_lock(struct err *e)
{
    if (dir_make(RUNNING, 0700, e) < 0)
        return -1;
    scoped_fd int lock = open(RELEASES_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
        return fd_take(&lock);
    return errno == EWOULDBLOCK ? err_set(e, EBUSY, "another upgrade is under way")
                                : err_sys(e, "lock " RELEASES_DIRECTORY);
}

static int take_file(const char *prefix, const char *folder, const char *name, bool copies, uint64_t *digest,
                     struct err *e)
{
    scoped_free char *from = xasprintf("%s/%s/%s", prefix, folder, name);
    scoped_free char *to = xasprintf(PARTIAL "/%s/%s", folder, name);
    size_t size = 0;
    scoped_free char *data = file_read(AT_FDCWD, from, PROGRAM_MAX, &size, e);
    if (!data)
        return -1;
    *digest = fingerprint_add(fingerprint_add(*digest, name, strlen(name)), data, size);
    return copies ? file_replace(to, data, size, 0755, e) : 0;
}

static int take_files(const char *prefix, bool copies, struct release *release, struct err *e)
{
    uint64_t digest = FINGERPRINT_START;
    for (size_t i = 0; i < DAEMON_COUNT; i++)
        if (take_file(prefix, "sbin", daemons[i].name, copies, &digest, e) < 0)
            return -1;
    scoped_free char *folder = xasprintf("%s/" HELPERS, prefix);
    struct dirent **helpers = NULL;
    int count = scandir(folder, &helpers, NULL, alphasort);
    int result = count < 0 ? err_sys(e, "read %s", folder) : 0;
    for (int i = 0; i < count; i++) {
        if (result == 0 && helpers[i]->d_name[0] != '.')
            result = take_file(prefix, HELPERS, helpers[i]->d_name, copies, &digest, e);
        free(helpers[i]);
    }
    free(helpers);
    snprintf(release->name, sizeof release->name, "%016" PRIx64, digest);
    return result;
}

int release_identify(const char *prefix, struct release *release, struct err *e)
{
    return take_files(prefix, false, release, e);
}

static int move_durably(const char *from, const char *to, const char *directory, struct err *e)
{
    scoped_fd int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || rename(from, to) < 0 || fsync(fd) < 0 ? err_sys(e, "make %s", to) : 0;
}

static int copy_release(const char *prefix, struct release *release, struct err *e)
{
    if (dir_make(PARTIAL "/sbin", 0755, e) < 0 || dir_make(PARTIAL "/" HELPERS, 0755, e) < 0)
        return -1;
    /* The built-in images are upgraded by themselves. */
    if (symlink(INSTALLED_PREFIX "/share", PARTIAL "/share") < 0)
        return err_sys(e, "make " PARTIAL "/share");
    if (take_files(prefix, true, release, e) < 0)
        return -1;
    scoped_free char *path = xasprintf(RELEASES_DIRECTORY "/%s", release->name);
    return move_durably(PARTIAL, path, RELEASES_DIRECTORY, e);
}

int release_add(const char *prefix, struct release *release, struct err *e)
{
    if (release_identify(prefix, release, e) < 0 || tree_remove(PARTIAL, e) < 0)
        return -1;
    scoped_free char *path = xasprintf(RELEASES_DIRECTORY "/%s", release->name);
    if (access(path, F_OK) == 0 || copy_release(prefix, release, e) == 0)
        return 0;
    tree_remove(PARTIAL, &(struct err){0});
    return -1;
}

struct release release_of(enum daemon_index daemon)
{
    struct release release = {""};
    scoped_free char *link = xasprintf(RUNNING "/%s", daemons[daemon].name);
    char target[PATH_MAX] = "";
    if (access(link, F_OK) == 0 && readlink(link, target, sizeof target - 1) > 0)
        sscanf(target, "../%63[^/]", release.name);
    return release;
}

int release_choose(enum daemon_index daemon, const struct release *release, struct err *e)
{
    scoped_free char *link = xasprintf(RUNNING "/%s", daemons[daemon].name);
    scoped_free char *target = xasprintf("../%s/sbin/%s", release->name, daemons[daemon].name);
    unlink(RUNNING "/new");
    if (symlink(target, RUNNING "/new") < 0)
        return err_sys(e, "make %s", link);
    return move_durably(RUNNING "/new", link, RUNNING, e);
}

char *release_program(const struct release *release, enum daemon_index daemon)
{
    return xasprintf(RELEASES_DIRECTORY "/%s/sbin/%s", release->name, daemons[daemon].name);
}

void releases_prune(const struct release *spared)
{
    scoped(globfree) glob_t found = {0};
    glob(RELEASES_DIRECTORY "/????????????????", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *name = strrchr(found.gl_pathv[i], '/') + 1;
        bool is_kept = text_equal(name, spared->name);
        for (enum daemon_index daemon = 0; daemon < DAEMON_COUNT; daemon++)
            is_kept |= text_equal(name, release_of(daemon).name);
        /* A half-deleted one must not pass for whole. */
        if (!is_kept && rename(found.gl_pathv[i], PARTIAL) == 0)
            tree_remove(PARTIAL, &(struct err){0});
    }
}
