#include "lib/text-append.h"

#include <stdarg.h>
#include <stdio.h>

void text_append(char **text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    scoped_free char *more = NULL, *before = *text;
    if (vasprintf(&more, format, args) < 0)
        abort();
    va_end(args);
    *text = xasprintf("%s%s", before ?: "", more);
}
