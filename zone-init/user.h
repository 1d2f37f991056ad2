/* Who a process runs as, by runc's rules. */
#pragma once

#include <sys/types.h>

#include "lib/base.h"

#define USER_FILE_MAX (16 * MIB)

struct user {
    uid_t uid;
    gid_t gid;
    gid_t *groups; /* `gid`, then the supplementary ones */
    size_t group_count;
    char *home;
    char *login;          /* NULL without an entry */
    bool has_memberships; /* `groups` holds those that list it */
};

/* `spec` is "", USER or USER:GROUP, each a name or a number. `etc` holds passwd and group; one that is
 * missing or not a regular file counts as empty. `user` is to be freed even on failure. */
int user_resolve(const char *spec, const char *etc, struct user *user, struct err *e);

/* By Kubernetes' rules: `extra` are added, and so are the groups that list the user, unless `only_extra`. */
int user_add_groups(struct user *user, const char *etc, const uint32_t *extra, size_t count, bool only_extra,
                    struct err *e);

void user_free(struct user *user);
