/* An image archive's files. They may come in any order, so all are staged before any is understood. */
#pragma once

#include "daemon/image/helper/manifest.h"

/* Stages every file as a blob. Returns an object that maps their paths to their digests. */
json_t *bundle_stage(int fd, uint64_t max_size, struct err *e);

/* The digest of the file at `path`, after following links, or NULL. */
const char *bundle_file(const json_t *files, const char *path);
