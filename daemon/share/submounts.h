/* Mounts within a volume, which may have come after the policy judged it. */
#pragma once

#include "daemon/share/nodes.h"

/* Not if its files are an interface of the node's kernel. `status` is that of its root. */
bool submount_may_be_served(struct place place, const struct statx *status);
