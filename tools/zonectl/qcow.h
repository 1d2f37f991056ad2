/* Writes a sparse disk as an archive's current member, in QEMU's qcow2 format. Unlike a raw image, that has
 * no holes to store or to sum. */
#pragma once

#include "tools/zonectl/archive.h"

#define QCOW_DISK_MAX (4096 * GIB)

struct qcow {
    struct archive *archive;
    uint64_t disk_size;
    uint64_t clusters;    /* in the image, after its header and its first table */
    uint64_t last_end;    /* on the disk, of the last write */
    uint64_t table, data; /* in the image: those for the last write */
};

/* Writes have to go up the disk. */
int qcow_write(struct qcow *qcow, uint64_t offset, const uint8_t *data, size_t size, struct err *e);
int qcow_finish(struct qcow *qcow, struct err *e);
