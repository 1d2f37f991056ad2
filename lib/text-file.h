/* Text files as editors save them. */
#pragma once

#include "lib/base.h"

/* Returns the text without a byte-order mark and with "\n" for every kind of line end. UTF-16 with a mark
 * becomes UTF-8; other bytes are left as they are. A NUL is EINVAL, more than `limit` bytes EFBIG. */
char *text_file_read(const char *path, size_t limit, struct err *e);
