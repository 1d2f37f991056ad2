#include "tools/zonectl/table.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/text.h"
#include "tools/zonectl/format.h"
#include "tools/zonectl/output.h"

enum { GAP = 3 };

struct table table_make(const char *const *headings)
{
    struct table table = {0};
    for (; headings[table.columns]; table.columns++)
        table_add(&table, "%s", headings[table.columns]);
    return table;
}

void table_add(struct table *table, const char *format, ...)
{
    char *cell = NULL;
    va_list args;
    va_start(args, format);
    if (vasprintf(&cell, format, args) < 0)
        abort();
    va_end(args);
    table->cells = xreallocarray(table->cells, table->count + 1, sizeof *table->cells);
    table->cells[table->count++] = text_make_printable(cell);
}

char *table_render(const struct table *table)
{
    scoped_free size_t *widths = xcalloc(table->columns, sizeof *widths);
    for (size_t i = 0; i < table->count; i++)
        widths[i % table->columns] = MAX(widths[i % table->columns], character_count(table->cells[i]));
    char *text = NULL;
    size_t size = 0, padding = 0;
    FILE *out = open_memstream(&text, &size);
    for (size_t i = 0; out && i < table->count; i++) {
        const char *cell = table->cells[i];
        if (*cell) {
            fprintf(out, "%*s%s", (int)padding, "", cell);
            padding = 0;
        }
        padding += widths[i % table->columns] - character_count(cell) + GAP;
        if ((i + 1) % table->columns == 0) {
            fputc('\n', out);
            padding = 0;
        }
    }
    if (!out || fclose(out) != 0)
        abort();
    return text;
}

void table_print(const struct table *table)
{
    scoped_free char *text = table_render(table);
    say("%s", text);
}

void table_free(struct table *table)
{
    while (table->count)
        free(table->cells[--table->count]);
    free(table->cells);
}
