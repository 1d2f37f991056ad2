#include "daemon/xen-log.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "lib/file.h"
#include "lib/log.h"

#define FILE_MAX (4 * MIB) /* and one older file is kept */
enum { PIECE_SIZE = 16 * 1024, PIECES_MAX = 64 };

static int append(const struct zoned *zoned, const char *text, size_t size, struct err *e)
{
    scoped_free char *directory = xasprintf("%s/logs", zoned->settings->state_directory);
    scoped_free char *path = xasprintf("%s/xen.log", directory), *older = xasprintf("%s.1", path);
    struct stat status;
    if (stat(path, &status) == 0 && (uint64_t)status.st_size + PIECE_SIZE > FILE_MAX)
        rename(path, older);
    if (dir_make(directory, 0700, e) < 0)
        return -1;
    char stamp[64];
    strftime(stamp, sizeof stamp, "-- until %FT%TZ\n", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    scoped_fd int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || write_all(fd, text, size) < 0 ||
        (text[size - 1] == '\n' && write_all(fd, stamp, strlen(stamp)) < 0))
        return err_sys(e, "write %s", path);
    return 0;
}

int xen_log_save(struct zoned *zoned, struct err *e)
{
    /* The position lasts as long as Xen does. */
    scoped_free char *path = xasprintf("%s/xen-log-position", zoned->settings->runtime_directory);
    struct err trouble;
    scoped_free char *saved = file_read(AT_FDCWD, path, KIB, NULL, &trouble);
    uint32_t position = saved ? (uint32_t)strtoul(saved, NULL, 10) : 0, size = PIECE_SIZE;
    scoped_free char *text = xreallocarray(NULL, PIECE_SIZE, 1);
    for (int pieces = 0; size == PIECE_SIZE && pieces < PIECES_MAX; pieces++) {
        if (xen_read_log(zoned->xen, text, &size, &position, e) < 0)
            return -1;
        scoped_free char *number = xasprintf("%u\n", position);
        if (size && (append(zoned, text, size, &trouble) < 0 ||
                     file_replace(path, number, strlen(number), 0600, &trouble) < 0)) {
            log_warning("keep Xen's log: %s", trouble.text);
            break;
        }
    }
    return 0;
}
