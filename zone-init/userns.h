/* The user namespace of a zone's containers, if it was given one. It owns the network, IPC and UTS namespaces
 * that they share. PID 1 joins those three, and stays the zone's real root. */
#pragma once

#include <sys/types.h>

#include "lib/base.h"
#include "zone-init/user.h"
#include "zone-init/wire.h"

/* In PID 1, once, before any container. The new network namespace is empty. */
int userns_make(const Hedge__V1__UserNamespace *wanted, struct err *e);
bool userns_exists(void);

/* What a container's id is to the zone. One that is not in the namespace stays as it is. */
uid_t userns_outer_uid(uid_t uid);
gid_t userns_outer_gid(gid_t gid);

/* The rest are for a child, and do nothing in a zone without the namespace. */

int userns_check_user(const struct user *user, struct err *e);

/* Shifts the owners in a mount that is not attached yet, so that a file of user N is the container's N's. */
int userns_map_mount(int copy, struct err *e);

/* From now on, new files belong to the namespace's root. The caller keeps its privileges. */
int userns_lend_files(struct err *e);

/* Becomes the namespace's root, with the pipes among its standard streams, and then unshares `renewed`, so
 * that those namespaces are owned by it. */
int userns_enter(int renewed, struct err *e);
