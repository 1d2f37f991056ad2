/* From a sleeping zone to a checkpoint's manifest, and back. */
#pragma once

#include "daemon/checkpoint/archive.h"
#include "daemon/zone.h"

struct contents {
    Hedge__Checkpoint__Manifest *manifest;
    char **paths; /* of its files */
};
int manifest_describe(const struct zone *zone, struct contents *contents, struct err *e);
void contents_free(struct contents *contents);

/* What can be said without a node. */
int manifest_check(const Hedge__Checkpoint__Manifest *manifest, struct err *e);
int manifest_check_cpu(const Hedge__Checkpoint__Cpu *saved, const struct xen_cpu *here, struct err *e);

/* Both, for this node. */
int manifest_check_here(struct zoned *zoned, const Hedge__Checkpoint__Manifest *manifest, struct err *e);

/* Records a waking zone of this id, whose files have been unpacked into its directory. `name` may be "". */
struct zone *manifest_revive(struct zoned *zoned, const Hedge__Checkpoint__Manifest *manifest, char *id,
                             char *name, struct err *e);
