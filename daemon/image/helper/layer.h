/* Applies layers, in one pass each: contents go to the disk and names to the tree. */
#pragma once

#include "daemon/image/helper/disk.h"

struct layers {
    struct tree *tree;
    struct disk *disk;
    uint64_t expanded, max_size;
};

int layer_apply(struct layers *layers, const char *digest, const char *diff_id, struct err *e);
