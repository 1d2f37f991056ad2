#include "tools/zonectl/archive-file.h"

#include "tools/zonectl/new-file.h"
#include "tools/zonectl/output.h"

int archive_make(const char *given_path, const char *directory,
                 int (*fill)(struct archive *archive, const void *context, struct err *e),
                 const void *context, struct err *e)
{
    scoped_free char *path = given_path ? xstrdup(given_path) : xasprintf("%s.tar", directory);
    scoped(new_file_close) struct new_file file = {.fd = -1};
    if (new_file_open(&file, path, e) < 0)
        return -1;
    struct archive archive = {.fd = file.fd, .directory = directory};
    if (fill(&archive, context, e) < 0 || archive_finish(&archive, e) < 0 || new_file_keep(&file, e) < 0)
        return err_wrap(e, "make %s", path);
    say_line("%s", path);
    return 0;
}
