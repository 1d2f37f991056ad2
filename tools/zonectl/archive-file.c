#include "tools/zonectl/archive-file.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "tools/zonectl/output.h"

static char *partial_path;

static void give_up(int number)
{
    unlink(partial_path);
    _exit(128 + number);
}

int archive_make(const char *given_path, const char *directory,
                 int (*fill)(struct archive *archive, const void *context, struct err *e),
                 const void *context, struct err *e)
{
    scoped_free char *path = given_path ? xstrdup(given_path) : xasprintf("%s.tar", directory);
    if (access(path, F_OK) == 0)
        return err_set(e, EEXIST, "%s exists already", path);
    partial_path = xasprintf("%s.partial-XXXXXX", path);
    scoped_fd int fd = mkostemp(partial_path, O_CLOEXEC);
    if (fd < 0)
        return err_sys(e, "create %s", path);
    signal(SIGINT, give_up), signal(SIGTERM, give_up), signal(SIGHUP, give_up);
    struct archive archive = {.fd = fd, .directory = directory};
    if (fill(&archive, context, e) < 0 || archive_finish(&archive, e) < 0 ||
        (rename(partial_path, path) < 0 && err_sys(e, "rename"))) {
        unlink(partial_path);
        return err_wrap(e, "make %s", path);
    }
    say_line("%s", path);
    return 0;
}
