/* A file or tree of the root zone, read into memory on its way to a zone. */
#pragma once

#include "lib/base.h"
#include "proto/idm.pb-c.h"

#define ENTRY_KIND(name) HEDGE__IDM__ENTRY__KIND__##name

/* A source that is a file becomes a tree with only this name in it. */
#define SNAPSHOT_FILE_NAME "file"

#define SNAPSHOT_DATA_MAX (16 * MIB)
#define SNAPSHOT_PATHS_SIZE_MAX (512 * KIB) /* all of them fit the one message that prunes */
enum { SNAPSHOT_NAMES_MAX = 16384, SNAPSHOT_DIRECTORIES_MAX = 512, SNAPSHOT_DEPTH_MAX = 32 };

struct attributes {
    uint32_t mode, uid, gid;
};

struct snapshot_entry {
    Hedge__Idm__Entry__Kind kind;
    char *path;
    struct attributes attributes;
    uint8_t *data; /* a file's contents, or a link's target */
    size_t size;
};

struct snapshot {
    bool is_file;
    struct attributes root;
    /* A directory comes before what it holds, and links come last, so that what they lead to is there. */
    struct snapshot_entry *entries;
    size_t count;
    uint64_t digest; /* of all the above; never 0 */
};

/* These block. `source` may be a link, but no link within it is followed. */
int snapshot_take(const char *source, struct snapshot *snapshot, struct err *e);
int snapshot_take_root(const char *directory, struct snapshot *snapshot, struct err *e); /* without entries */

void snapshot_free(struct snapshot *snapshot);
