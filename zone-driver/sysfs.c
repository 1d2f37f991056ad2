#include "zone-driver/sysfs.h"

#include <glob.h>

#include "lib/file.h"
#include "lib/text.h"

char *sysfs_find(const char *pattern)
{
    scoped(globfree) glob_t found = {0};
    return glob(pattern, 0, NULL, &found) == 0 ? xstrdup(basename(found.gl_pathv[0])) : NULL;
}

char *sysfs_read(const char *directory, const char *name)
{
    scoped_free char *path = xasprintf("%s/%s", directory, name);
    char *text = file_read(AT_FDCWD, path, 4 * KIB, NULL, &(struct err){0}) ?: xstrdup("");
    text[strcspn(text, "\n")] = '\0';
    return text;
}
