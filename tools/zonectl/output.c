#include "tools/zonectl/output.h"

#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/text.h"
#include "tools/zonectl/terminal.h"

int failure_code = 1;

void leave(int code)
{
    terminal_restore();
    _exit(code);
}

/* Whoever shares the descriptor may have made it non-blocking. */
static int write_patiently(int fd, const char *data, size_t size)
{
    while (size > 0) {
        ssize_t count = write(fd, data, size);
        if (count >= 0) {
            data += count;
            size -= (size_t)count;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return -1;
        }
    }
    return 0;
}

void output_write(int fd, const void *data, size_t size)
{
    if (write_patiently(fd, data, size) == 0)
        return;
    if (errno == EPIPE)
        leave(128 + SIGPIPE);
    complain("write to standard %s: %s", fd == STDOUT_FILENO ? "output" : "error", strerror(errno));
    leave(failure_code);
}

#define FORMATTED(format) \
    ({ \
        char *text_ = NULL; \
        va_list args_; \
        va_start(args_, format); \
        if (vasprintf(&text_, format, args_) < 0) \
            abort(); \
        va_end(args_); \
        text_; \
    })

void say(const char *format, ...)
{
    scoped_free char *text = FORMATTED(format);
    output_write(STDOUT_FILENO, text, strlen(text));
}

void say_line(const char *format, ...)
{
    scoped_free char *text = FORMATTED(format);
    say("%s\n", text_make_printable(text));
}

void complain(const char *format, ...)
{
    scoped_free char *text = FORMATTED(format);
    scoped_free char *line =
        xasprintf("zonectl: %s%s\n", text_make_printable(text), terminal_is_raw() ? "\r" : "");
    write_patiently(STDERR_FILENO, line, strlen(line));
}
