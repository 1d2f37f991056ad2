/* The file format of checkpoints: docs/checkpoints.md. Both directions block. */
#pragma once

#include "lib/base.h"
#include "proto/checkpoint.pb-c.h"

#define FILE_KIND(name) HEDGE__CHECKPOINT__FILE__KIND__##name

/* Where a zone with this directory keeps the file once it is restored. NULL for an unknown kind. */
char *archive_file_path(const char *directory, const Hedge__Checkpoint__File *file);

/* `paths` has one for each of the manifest's files. */
typedef int archive_sink(void *context, const void *data, size_t size, struct err *e);
int archive_pack(const Hedge__Checkpoint__Manifest *manifest, char *const *paths, archive_sink *sink,
                 void *context, struct err *e);

/* Gives the next piece, which lasts until the next call, or an empty one at the end. */
typedef int archive_source(void *context, ProtobufCBinaryData *piece, struct err *e);

/* Returns the manifest only if the whole archive is sound. The directory is the caller's to remove. */
Hedge__Checkpoint__Manifest *archive_unpack(const char *directory, archive_source *source, void *context,
                                            struct err *e);
