#include "lib/log-entry.h"

#include <stdarg.h>
#include <stdio.h>
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "lib/log.h"
#include "lib/text.h"

enum { FIELDS_MAX = 8 };

static struct iovec field(char *text)
{
    return (struct iovec){text_make_printable(text), strlen(text)};
}

void log_entry(int priority, const char *const *fields, const char *format, ...)
{
    char message[1400];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    struct iovec entry[FIELDS_MAX] = {field(xasprintf("MESSAGE=%s", message)),
                                      field(xasprintf("PRIORITY=%d", priority))};
    int count = 2;
    for (; *fields && count < FIELDS_MAX; fields += 2)
        entry[count++] = field(xasprintf("%s=%s", fields[0], fields[1]));
    if (!getenv("JOURNAL_STREAM") || sd_journal_sendv(entry, count) < 0)
        log_line(priority, "%s", message);
    while (count > 0)
        free(entry[--count].iov_base);
}
