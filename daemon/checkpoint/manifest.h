/* From a sleeping zone to a checkpoint's manifest, and back. */
#pragma once

#include "daemon/checkpoint/archive.h"
#include "daemon/create.h"

struct contents {
    Hedge__Checkpoint__Manifest *manifest;
    char **paths; /* of its files */
};
int manifest_describe(const struct zone *zone, struct contents *contents, struct err *e);
void contents_free(struct contents *contents);

/* What can be said without a node. */
int manifest_check(const Hedge__Checkpoint__Manifest *manifest, struct err *e);
int manifest_check_cpu(const Hedge__V1__CpuKind *saved, const struct xen_cpu *here, struct err *e);

/* Both, for this node. */
int manifest_check_here(struct zoned *zoned, const Hedge__Checkpoint__Manifest *manifest, struct err *e);

/* Records a waking zone, whose files have been unpacked into its directory. */
struct zone *manifest_revive(struct zoned *zoned, const Hedge__Checkpoint__Manifest *manifest,
                             const struct revival *revival, struct err *e);
