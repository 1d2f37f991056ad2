#include <stdarg.h>
#include <stdio.h>

#include "lib/file.h"
#include "lib/text.h"
#include "tools/doctor/doctor.h"

#define FILE_SIZE_MAX (16 * MIB)

void found(struct examination *exam, enum grade grade, const char *remedy, const char *format, ...)
{
    char text[2 * sizeof(struct err)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    exam->findings = xreallocarray(exam->findings, exam->count + 1, sizeof *exam->findings);
    exam->findings[exam->count++] =
        (struct finding){exam->subject, grade, xstrdup(text_make_printable(text)), remedy};
}

char *exam_read(const struct examination *exam, const char *format, ...)
{
    char within[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(within, sizeof within, format, arguments);
    va_end(arguments);
    scoped_free char *path = xasprintf("%s%s", exam->root, within);
    size_t size = 0;
    struct err e;
    char *text = file_read(AT_FDCWD, path, FILE_SIZE_MAX, &size, &e);
    if (!text)
        errno = e.code;
    else if (size && text[size - 1] == '\n')
        text[size - 1] = '\0';
    return text;
}

bool exam_has(const struct examination *exam, const char *path)
{
    scoped_free char *whole = xasprintf("%s%s", exam->root, path);
    return access(whole, F_OK) == 0;
}

void examination_free(struct examination *exam)
{
    while (exam->count)
        free(exam->findings[--exam->count].text);
    free(pointer_take(exam->findings));
}
