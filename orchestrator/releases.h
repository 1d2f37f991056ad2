/* The daemons run from copies of their programs, so that a package can be replaced under them and an upgrade
 * undone. RELEASES_DIRECTORY has a folder for each release, and in running/ a link for each daemon, which its
 * unit starts. */
#pragma once

#include "orchestrator/daemons.h"

#define INSTALLED_PREFIX "/usr"

/* A digest of the programs, or "" for none. */
struct release {
    char name[64];
};

/* Returns a descriptor that keeps others from changing anything here. */
int releases_lock(struct err *e);

/* Of the programs in the prefix's sbin and libexec/hedge. The second copies them too, unless it has before.
 */
int release_identify(const char *prefix, struct release *release, struct err *e);
int release_add(const char *prefix, struct release *release, struct err *e);

struct release release_of(enum daemon_index daemon);
int release_choose(enum daemon_index daemon, const struct release *release, struct err *e);
never_null char *release_program(const struct release *release, enum daemon_index daemon);

/* Deletes those that no daemon has, but for `spared`. */
void releases_prune(const struct release *spared);
