/* Ties zonectl's streams, terminal and signals to a process in a zone. A zonectl has at most one relay. */
#pragma once

#include "tools/zonectl/api.h"

struct relay {
    const char *name;   /* as the user knows it */
    const char *target; /* ID/CONTAINER; NULL for an exec'd process, which cannot be joined again */
    uint64_t position;  /* of the last output that was passed on */
    bool terminal;
    bool input, close_input; /* whether to pass on standard input, and its end */
};

/* Refuses to lead anything but a terminal into a terminal, as Docker does. */
int relay_check_input(bool terminal, bool input, struct err *e);

/* Takes over `stream`, or attaches to the target if that is NULL. Returns the process's exit code. */
int relay_run(const struct relay *relay, struct rpc_stream *stream, struct err *e);

/* Passes on a message's output, if it has any. */
void relay_write_output(const Hedge__V1__Output *output);

/* Says why the process ended, unless it did so by itself, and returns its exit code. */
int relay_report_exit(const Hedge__V1__Exit *exit);
