/* The user's terminal. */
#pragma once

#include <sys/ioctl.h>

#include "lib/base.h"

/* Of the first standard stream that is a terminal, or zeros. */
struct winsize terminal_size(void);

/* Acts on standard input. A crash or a fatal signal restores it too. */
int terminal_make_raw(struct err *e);
void terminal_restore(void);
bool terminal_is_raw(void);

/* Watches typed input for Ctrl-P Ctrl-Q. */
struct detach_keys {
    bool holding, pressed;
};

/* Copies to `out`, which takes size + 1 bytes, what is meant for the process, and returns how much. */
size_t detach_keys_filter(struct detach_keys *keys, const uint8_t *typed, size_t size, uint8_t *out);
