/* A file for its owner alone, which gets its name only once it is whole. There is one at a time. */
#pragma once

#include "lib/base.h"

struct new_file {
    int fd;
    const char *path;
};

/* Fails if the name is taken. */
int new_file_open(struct new_file *file, const char *path, struct err *e);
int new_file_keep(struct new_file *file, struct err *e);

/* Removes it, unless it was kept. */
void new_file_close(struct new_file *file);
