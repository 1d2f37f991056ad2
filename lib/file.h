/* Whole-file operations. `dir` is a directory descriptor or AT_FDCWD. */
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include "lib/base.h"

/* Retries short writes. Fails with errno set. */
int write_all(int fd, const void *data, size_t size);

/* Reads until `size` bytes or the end of input, and returns how many. Fails with errno set. */
ssize_t read_full(int fd, void *data, size_t size);

/* Returns the contents with a NUL after them, or NULL; more than `limit` bytes is EFBIG. `size` may be NULL.
 */
char *file_read(int dir, const char *path, size_t limit, size_t *size, struct err *e);

/* One write to a file that exists, as /proc and /sys want it. */
int file_write_text(int dir, const char *path, const char *text, struct err *e);
int file_write_number(int dir, const char *path, uint64_t number, struct err *e);

/* After a crash the file has either its old contents or all of the new. */
int file_replace(const char *path, const void *data, size_t size, mode_t mode, struct err *e);

/* Like mkdir -p. */
int dir_make(const char *path, mode_t mode, struct err *e);

/* Like rm -rf: follows no link, crosses no mount, and a missing path is no failure. */
int tree_remove(const char *path, struct err *e);
