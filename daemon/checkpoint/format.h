/* Shared by the packer and the unpacker. Numbers are little-endian. */
#pragma once

#include "daemon/checkpoint/archive.h"

#define ARCHIVE_MAGIC "HEDGECKP"
#define ARCHIVE_MANIFEST_MAX (64 * MIB)
#define ARCHIVE_FILE_MAX (1024 * GIB)
#define ARCHIVE_RUN_MAX (256 * KIB)

enum { ARCHIVE_FORMAT = 1, ARCHIVE_FILES_MAX = 300000, ARCHIVE_WINDOW_LOG_MAX = 23 };

/* Then comes one Zstandard frame with a checksum. It holds the manifest, as one run, and each file's runs. */
struct archive_head {
    char magic[8];
    uint32_t format;
};

/* `size` bytes follow. An empty run ends a file, at its size. What no run covers is zeros. */
struct archive_run {
    uint64_t offset, size;
};

_Static_assert(sizeof(struct archive_head) == 12 && sizeof(struct archive_run) == 16, "file format");
