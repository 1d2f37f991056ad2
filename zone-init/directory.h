/* Listing a directory. */
#pragma once

#include <dirent.h>
#include <fcntl.h>

#include "lib/base.h"

/* Follows no link. Fails with errno set. */
static inline DIR *directory_open(int parent, const char *name)
{
    scoped_fd int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (directory)
        fd_take(&fd);
    return directory;
}

static inline void directory_close(DIR **directory)
{
    if (*directory)
        closedir(*directory);
}
