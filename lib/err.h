/* Errors that gather context on their way up: "create web: open disk: No space left on device". */
#pragma once

#include <errno.h>

#define printf_like(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

struct err {
    int code; /* an errno value; 0 while nothing has failed */
    char text[1024];
};

printf_like(3) void err_record(struct err *e, int code, const char *format, ...);
printf_like(3) void err_record_errno(struct err *e, int code, const char *format, ...);
printf_like(2) void err_prepend(struct err *e, const char *format, ...);

/* Functions return -1 on failure, and so do these, for `return err_set(...)`. */
#define err_set(e, code, ...) (err_record(e, code, __VA_ARGS__), -1)        /* the text as given */
#define err_code(e, code, ...) (err_record_errno(e, code, __VA_ARGS__), -1) /* text, then strerror(code) */
#define err_sys(e, ...) err_code(e, errno, __VA_ARGS__)                     /* text, then strerror(errno) */
#define err_wrap(e, ...) (err_prepend(e, __VA_ARGS__), -1)                  /* text, then the earlier text */
