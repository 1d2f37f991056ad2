#include "tools/zonectl/new-file.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>

static char *partial_path;

static void give_up(int number)
{
    unlink(partial_path);
    _exit(128 + number);
}

int new_file_open(struct new_file *file, const char *path, struct err *e)
{
    if (access(path, F_OK) == 0)
        return err_set(e, EEXIST, "%s exists already", path);
    partial_path = xasprintf("%s.partial-XXXXXX", path);
    *file = (struct new_file){mkostemp(partial_path, O_CLOEXEC), path};
    if (file->fd < 0)
        return err_sys(e, "create %s", path);
    signal(SIGINT, give_up), signal(SIGTERM, give_up), signal(SIGHUP, give_up);
    return 0;
}

int new_file_keep(struct new_file *file, struct err *e)
{
    if (rename(partial_path, file->path) < 0)
        return err_sys(e, "name %s", file->path);
    scoped_free char *copy = xstrdup(file->path);
    scoped_fd int directory = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    fsync(directory);
    return 0;
}

void new_file_close(struct new_file *file)
{
    if (file->fd >= 0)
        unlink(partial_path);
    fd_close(&file->fd);
}
