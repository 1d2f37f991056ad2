/* The JSON on a command's `resize` and `error` streams. */
#pragma once

#include "lib/base.h"

/* Objects follow each other, cut anywhere. It starts zeroed. */
struct resize_reader {
    char text[256];
    size_t used;
    uint32_t rows, columns;
};

/* Returns 1 if `rows` and `columns` are new. */
int resize_read(struct resize_reader *reader, const uint8_t *data, size_t size, struct err *e);

/* How a command ended, to free: with a `failure` to run it or, if that is NULL, with an exit code. */
char *status_text(const char *failure, uint32_t code, bool plain);
