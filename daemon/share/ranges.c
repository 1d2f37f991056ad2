#include "daemon/share/ranges.h"

#include <fcntl.h>

static void append(struct ranges *ranges, uint64_t start, uint64_t end, uint32_t type)
{
    struct fuse_file_lock *last = ranges->count ? &ranges->locks[ranges->count - 1] : NULL;
    if (last && last->type == type && last->end + 1 == start)
        last->end = end;
    else if (type != F_UNLCK)
        ranges->locks[ranges->count++] = (struct fuse_file_lock){.start = start, .end = end, .type = type};
}

struct ranges ranges_after(struct ranges before, struct fuse_file_lock change)
{
    struct ranges after = {xreallocarray(NULL, before.count + 2, sizeof change), 0};
    const struct fuse_file_lock *old = before.locks;
    for (size_t i = 0; i < before.count && old[i].start < change.start; i++)
        append(&after, old[i].start, MIN(old[i].end, change.start - 1), old[i].type);
    append(&after, change.start, change.end, change.type);
    for (size_t i = 0; i < before.count; i++)
        if (old[i].end > change.end)
            append(&after, MAX(old[i].start, change.end + 1), old[i].end, old[i].type);
    after.locks = xreallocarray(after.locks, after.count, sizeof change);
    return after;
}
