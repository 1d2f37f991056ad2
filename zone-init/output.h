/* A process's output on its way to a stream. A pipe is read only while the stream has credit, so a slow
 * reader holds the writer back and nothing piles up here. */
#pragma once

#include "idm/idm.h"

enum output_kind { OUTPUT_STDOUT, OUTPUT_STDERR, OUTPUT_TERMINAL };

struct output {
    struct output_source {
        bool open, terminal;
        int fd;
        size_t left; /* once the process has exited: how much may still be its own */
    } sources[2];
    unsigned turn;
    bool exited;
};

/* `output` starts zeroed. Takes over `fd`, which does not block, even on failure. */
int output_add(struct output *output, enum output_kind kind, int fd, struct err *e);

/* The process has exited: what is waiting now is the rest, whoever else may still write. */
void output_note_exit(struct output *output);

/* Returns true once the process has exited and all of its output is on the stream. */
bool output_relay(struct output *output, struct idm_stream *stream, bool ignore_credit);

/* Closes a terminal. Pipes are read and discarded until their last writer has gone, so that it neither
 * blocks nor gets SIGPIPE. */
void output_abandon(struct output *output);
void abandoned_outputs_advance(void);
