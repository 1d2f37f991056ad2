/* Writes a tar file whose members' sizes are not known beforehand, and ends it with their SHA-256 sums. */
#pragma once

#include "lib/base.h"

struct archive {
    int fd; /* of a file, open for reading and writing */
    const char *directory;
    uint64_t start, size; /* of the current member's data */
    char *name, *sums;
};

/* Each ends the member before it. Names have at most 100 characters, and the directory 155. */
int archive_begin(struct archive *archive, const char *name, struct err *e);
int archive_finish(struct archive *archive, struct err *e);

/* At any offset in the current member. */
int archive_write(struct archive *archive, uint64_t offset, const void *data, size_t size, struct err *e);

static inline int archive_append(struct archive *archive, const void *data, size_t size, struct err *e)
{
    return archive_write(archive, archive->size, data, size, e);
}
