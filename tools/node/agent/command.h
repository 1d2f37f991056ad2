/* Starting the command of a `node exec`. */
#pragma once

#include <sys/ioctl.h>

#include "lib/base.h"

struct command_request {
    char **arguments; /* ends with NULL */
    size_t count;
    char *terminal_type; /* NULL for pipes */
    struct winsize size;
};

struct command {
    pid_t pid;      /* leads a session and a process group */
    int exited;     /* readable once it has */
    int streams[3]; /* our non-blocking ends; a terminal has no third */
};

/* A program that cannot be run is no failure here: it says so on its standard error and exits with 126 or
 * 127. */
int command_start(const struct command_request *request, struct command *command, struct err *e);

/* Waits, and returns the exit code as a shell gives it. */
int command_reap(const struct command *command);
