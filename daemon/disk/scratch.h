/* The empty ext4 that takes a container's writes. It is formatted once and then copied. */
#pragma once

#include "lib/base.h"

struct scratch_template;

/* Runs mke2fs and keeps, in memory, the few blocks that it wrote. */
struct scratch_template *scratch_template_make(uint64_t size, struct err *e);

/* Makes a sparse copy at `path`, and returns it open. */
int scratch_create(const struct scratch_template *template, const char *path, struct err *e);
