/* Progress on standard error: rows that are redrawn on a terminal, and a line for each step otherwise. */
#pragma once

#include "tools/zonectl/api.h"

/* From any thread. `total` is 0 if unknown. */
void progress_update(const char *subject, const char *activity, uint64_t done, uint64_t total);

/* Leaves the rows as they ended, and starts the next ones below them. */
void progress_end(void);

/* Shows a pull's or import's progress to its end. Returns the last message, which has images, or NULL. */
Hedge__V1__ImageProgress *progress_follow(struct rpc_stream *stream, struct err *e);

/* Turns it off for good. */
void progress_silence(void);

/* Prints each image's names, or its id if it has none. */
void print_image_names(const Hedge__V1__ImageProgress *result);
