/* Cuts a snapshot into messages that fit IDM. The zone leaves alone whatever is right already, so each
 * change is sent as the whole tree, and zoned keeps no copy. */
#pragma once

#include "daemon/volume/snapshot.h"

struct parcels {
    const struct snapshot *snapshot;
    bool prunes; /* what is not in the snapshot goes, after all else */

    size_t next_entry, offset;
    bool done;
};

/* The next message, for the caller to free. It takes the volume's number, disk and size from `base`. */
never_null Hedge__Idm__Volume *parcels_next(struct parcels *parcels, const Hedge__Idm__Volume *base);
