#include "lib/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/file.h"
#include "lib/text.h"

void log_line(int priority, const char *format, ...)
{
    char line[1400];
    size_t used = getenv("JOURNAL_STREAM") ? (size_t)snprintf(line, sizeof line, "<%d>", priority) : 0;
    va_list args;
    va_start(args, format);
    vsnprintf(line + used, sizeof line - used, format, args);
    va_end(args);
    used = strlen(text_make_printable(line));
    line[used] = '\n';
    write_all(STDERR_FILENO, line, used + 1);
}
