/* The names of a kernel's functions, from an ELF file that anybody may have made. */
#pragma once

#include "tools/xen/stack.h"

struct symbols {
    struct symbol *items; /* by address */
    size_t count;
    char *names;
};

/* A file without a symbol table has none, which is no failure. */
int symbols_read(struct symbols *symbols, const char *path, struct err *e);
void symbols_free(struct symbols *symbols);

/* As flame graphs want it: outermost first, with ; between. */
never_null char *symbols_fold(const struct symbols *symbols, const struct stack *stack);
