/* What a container's processes may not do. Without a Confinement, that is as under Docker. */
#pragma once

#include "zone-init/user.h"
#include "zone-init/wire.h"

#define EXTRA_GROUPS_MAX 4096
#define CONFINED_PATHS_MAX 256

/* Accepts NULL. */
int confine_check(const Confinement *confinement, struct err *e);

/* The rest are for a child on its way in, in this order. This one needs the zone's /proc. */
int confine_oom_score(const Confinement *confinement, struct err *e);

/* For the first process, once all is mounted. */
int confine_paths(const StartContainer *container, struct err *e);

/* Becomes the user, with the container's capabilities. */
int confine_credentials(const StartContainer *container, const struct user *user, struct err *e);

/* The last step before execve, so that a filter need allow nothing of ours. Accepts NULL. */
int confine_calls(const Confinement *confinement, struct err *e);
