/* The archives that ship with Hedge. This runs before any other thread uses the store. */
#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "daemon/image/internal.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/message.h"

/* Size and time are not enough where a build fixes every file's time. Our archives start with their
 * index, whose digest covers all the rest. */
static char *stamp_of(int fd)
{
    uint8_t head[4096];
    struct stat status;
    ssize_t size = pread(fd, head, sizeof head, 0);
    if (size < 0 || fstat(fd, &status) < 0)
        return NULL;
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (ssize_t i = 0; i < size; i++)
        hash = (hash ^ head[i]) * 0x100000001b3;
    return xasprintf("%jd %jd %" PRIx64, (intmax_t)status.st_size, (intmax_t)status.st_mtime, hash);
}

static int import_if_changed(struct images *images, const char *file, struct err *e)
{
    sqlite3 *db = images->store.writer;
    scoped_free char *path = xasprintf("%s/%s", images->options.builtin_directory, file);
    scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    scoped_free char *stamp = fd < 0 ? NULL : stamp_of(fd);
    if (!stamp)
        return err_sys(e, "read %s", path);
    int known = db_run(db, e, "SELECT 1 FROM builtin_archives WHERE file = ? AND stamp = ?", db_text(file),
                       db_text(stamp));
    if (known != 0)
        return known;
    struct intake intake = {.store = &images->store,
                            .options = &images->options,
                            .archive_fd = fd_take(&fd),
                            .builtin = true,
                            .cancel_fd = -1};
    int result = intake_run(&intake, e);
    message_free(intake.outcome);
    if (result < 0)
        return -1;
    log_info("imported %s", path);
    return db_run(db, e, "INSERT OR REPLACE INTO builtin_archives VALUES (?, ?)", db_text(file),
                  db_text(stamp));
}

void builtin_import_all(struct images *images)
{
    const char *directory = images->options.builtin_directory;
    struct dirent **entries = NULL;
    int count = directory ? scandir(directory, &entries, NULL, alphasort) : 0;
    if (count < 0)
        log_warning("no built-in images: %s: %m", directory);
    for (int i = 0; i < count; i++) {
        scoped_free struct dirent *entry = entries[i];
        struct err e;
        if (fnmatch("*.tar", entry->d_name, FNM_PERIOD) == 0 &&
            import_if_changed(images, entry->d_name, &e) < 0)
            log_error("import the built-in image %s: %s", entry->d_name, e.text);
    }
    free(entries);
}
