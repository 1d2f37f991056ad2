#include "zone-init/console.h"

#include "lib/file.h"
#include "lib/text.h"

void console_print(const char *text)
{
    /* A helper that the kernel starts has no standard streams. */
    scoped_fd int console = open("/dev/console", O_WRONLY | O_NOCTTY | O_CLOEXEC);
    scoped_free char *printable = text_make_printable(xstrdup(text));
    scoped_free char *line = xasprintf("zone-init: %s\n", printable);
    write_all(console < 0 ? STDERR_FILENO : console, line, strlen(line));
}
