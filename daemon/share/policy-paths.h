#pragma once

#include "lib/mount-table.h"
#include "proto/share.pb-c.h"

/* A copy whose paths are where the node's own links lead, such as /var/run to /run. It follows no link that a
 * pod could have made, and looks into no filesystem that could hang. */
never_null Hedge__Share__Policy *policy_without_links(const Hedge__Share__Policy *policy,
                                                      const struct mount_table *table);
