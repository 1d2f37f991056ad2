/* The server's privileges: shedding them, in two stages, and using those that are left. */
#pragma once

#include <sys/types.h>

#include "lib/base.h"

/* Leaves the power to act as any owner of the files in sight, and no way to gain more. */
int share_confine_privileges(struct err *e);

/* For all threads. From here on, a system call that serving does not need kills the process, and one that
 * would make a device or a set-id file fails with EPERM. */
int share_confine_system_calls(struct err *e);

/* Whose new files are, until the request ends. Capabilities stay as they are: the zone has checked
 * permissions. */
void act_as_user(uid_t uid);
void act_as_group(gid_t gid);

/* The one way to set a set-id bit. `group` is the directory's. */
int directory_set_mode(int directory, gid_t group, mode_t mode);
