/* A process's input. It holds at most one piece that the process has not taken, and never blocks. */
#pragma once

#include "lib/base.h"

/* Starts zeroed, which is closed. A closed input discards what it is given. */
struct input {
    bool open, terminal;
    bool ended;
    bool inside_line;
    int fd;
    uint8_t *pending;
    size_t pending_size, pending_done;
};

/* Takes over `fd`, which does not block, even on failure. */
int input_open(struct input *input, int fd, bool terminal, struct err *e);
void input_close(struct input *input);

/* input_write and input_end must wait while the input is busy. */
bool input_is_busy(const struct input *input);
void input_write(struct input *input, const uint8_t *data, size_t size);

/* Closes a pipe. On a terminal it types the end-of-file character, and more input may follow. */
void input_end(struct input *input);

/* For a sender that has gone: closes a terminal now, and a pipe after what is pending. */
void input_abandon(struct input *input);

/* Does nothing without a terminal. */
void input_resize(const struct input *input, uint32_t rows, uint32_t columns);

void input_advance(struct input *input);
