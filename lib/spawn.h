/* Starts one of our own helpers, with the descriptors that it expects and no others. */
#pragma once

#include <sys/types.h>

#include "lib/base.h"

struct helper_launch {
    const char *path;
    char *const *arguments, *const *environment;
    /* These become its descriptors from `first_fd` on. It inherits the other standard ones. */
    const int *fds;
    int fd_count, first_fd;
};

pid_t spawn_helper(const struct helper_launch *launch, struct err *e);
