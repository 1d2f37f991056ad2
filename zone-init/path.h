/* Paths below a directory whose contents a container or an image decides. */
#pragma once

#include <sys/types.h>

#include "lib/base.h"

#define PATH_DEPTH_MAX 128

enum path_links {
    PATH_NO_LINKS,
    PATH_LINKS_WITHIN, /* one that leads out is an error */
    PATH_LINKS_ROOTED, /* the directory is their root */
};

/* "" is `root` itself. Fails with errno set. */
int path_open(int root, const char *path, enum path_links links, int flags);

/* Returns an O_PATH descriptor. What is missing, also behind a link, is made: the last name with `mode`,
 * which is S_IFDIR or S_IFREG and permissions, and the directories before it with `parent_mode`. */
int path_open_or_make(int root, const char *path, enum path_links links, mode_t mode, mode_t parent_mode,
                      struct err *e);

/* Whether path_open_or_make made this name in `dir`, and outside the container's root filesystem. */
bool path_was_made(int dir, const char *name);

/* Describes the errno of path_open. */
int path_fail(const char *path, enum path_links links, struct err *e);

/* Returns the directory part, and points `*name` at the rest. */
never_null char *path_split(const char *path, const char **name);

/* Without empty names, "." and "..", and without a slash at either end. It looks at no file. */
never_null char *path_clean(const char *path);
