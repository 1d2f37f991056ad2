/* Aligned columns, with control characters made harmless. */
#pragma once

#include "lib/base.h"

struct table {
    size_t columns, count;
    char **cells;
};

/* `headings` ends with NULL. */
struct table table_make(const char *const *headings);

/* Fills the next cell, row by row. */
printf_like(2) void table_add(struct table *table, const char *format, ...);

never_null char *table_render(const struct table *table);
void table_print(const struct table *table);
void table_free(struct table *table);
