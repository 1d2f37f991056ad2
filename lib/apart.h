/* Runs work that may crash or hang on what a zone has written in a process of its own. */
#pragma once

#include "lib/base.h"

struct apart {
    const char *name; /* as in "the dump of its memory" */
    int (*work)(void *context, int fd, struct err *e);
    void *context;
    size_t context_size; /* this much of it is copied back */
    int fd;              /* the only one that it keeps, perhaps under another number */
    unsigned limit_s;    /* 0 is none */
};

/* Blocks. */
int run_apart(const struct apart *apart, struct err *e);
