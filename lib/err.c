#include "lib/err.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 3, 0))) static void compose(struct err *e, const char *cause,
                                                          const char *format, va_list args)
{
    /* Built aside, because an argument may be e->text itself. */
    char text[sizeof e->text];
    /* A long context is cut, never the cause, which says what went wrong. */
    size_t cause_size = *cause ? strlen(cause) + 2 : 0;
    if (cause_size + sizeof "..." >= sizeof text)
        return;
    size_t room = sizeof text - cause_size;
    size_t used = (size_t)vsnprintf(text, room, format, args);
    if (used >= room) {
        used = room - 1;
        memcpy(text + used - 3, "...", sizeof "...");
    }
    if (*cause)
        snprintf(text + used, sizeof text - used, ": %s", cause);
    memcpy(e->text, text, strlen(text) + 1);
}

void err_record(struct err *e, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(e, "", format, args);
    va_end(args);
    e->code = code ? code : EIO;
}

void err_record_errno(struct err *e, int code, const char *format, ...)
{
    char buffer[128];
    e->code = code ? code : EIO;
    va_list args;
    va_start(args, format);
    compose(e, strerror_r(e->code, buffer, sizeof buffer), format, args);
    va_end(args);
}

void err_prepend(struct err *e, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(e, e->text, format, args);
    va_end(args);
}
