/* The empty ext4 that takes a container's writes, or a volume's. It is formatted once and then copied. */
#pragma once

#include "lib/base.h"

struct scratch_template;

/* Runs mke2fs and keeps, in memory, the few blocks that it wrote. Only what outlives its zone needs a
 * journal. */
struct scratch_template *scratch_template_make(uint64_t size, bool journalled, struct err *e);

/* Makes a sparse copy at `path`, and returns it open. */
int scratch_create(const struct scratch_template *template, const char *path, struct err *e);
