/* Mounting, and the places that the initramfs keeps for it. */
#pragma once

#include <sys/mount.h>

#include "lib/base.h"

/* In the zone's own mount namespace. */
#define ZONE_SHM "/run/shm"
#define ZONE_ADDONS "/run/addons"
#define ZONE_VOLUMES "/run/volumes"
#define ZONE_MODULES "/lib/modules"
#define ZONE_CGROUPS "/sys/fs/cgroup"

/* Each container uses these in a namespace of its own. */
#define STAGE_IMAGE "/run/image"
#define STAGE_SCRATCH "/run/scratch"
#define STAGE_ROOT "/run/root"

/* A container that mounts its own cgroup, as any can in a user namespace, must not lift its limits there.
 * Each mount in the zone's own cgroup namespace sets the options anew. */
#define CGROUP_OPTIONS "nsdelegate"

#define MS_INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

/* A filesystem that needs no device. `options` may be NULL. */
int mount_virtual(const char *type, const char *target, unsigned long flags, const char *options,
                  struct err *e);
int mount_bind(const char *source, const char *target, struct err *e);

/* Replaces the flags of one mount, not those of its filesystem. */
int mount_set_flags(const char *target, unsigned long flags, struct err *e);

/* Leaves its other flags, and the mounts below it, as they are. */
int mount_make_read_only(const char *target, struct err *e);

/* A copy of the mounts at `source`, as a descriptor that mount_attach can use after a change of root. */
int mount_copy(const char *source, struct err *e);
int mount_attach(int copy, const char *target, struct err *e);

/* Leaves nothing in the caller's mount namespace but what is at STAGE_ROOT, now its root and working
 * directory. */
int mount_change_root(struct err *e);
