#include "daemon/share/policy-paths.h"

#include <limits.h>

#include "lib/message.h"
#include "lib/text.h"

enum { LINKS_MAX = 40 };

static const char *const remote_filesystems[] = {"9p", "ceph", "cifs", "fuse", "lustre", "nfs", "smb"};

struct walk {
    const Hedge__Share__Policy *policy;
    const struct mount_table *table;
    bool trusts_all; /* following a link can only protect more */
};

static bool overlap(const char *a, const char *b)
{
    return *b && (path_below(a, b) || path_below(b, a));
}

static bool is_closed_to_pods(const Hedge__Share__Policy *policy, const char *directory)
{
    for (size_t i = 0; i < policy->n_protected_paths; i++)
        if (overlap(directory, policy->protected_paths[i]))
            return true;
    return false;
}

static bool may_follow(const struct walk *walk, const char *directory, const char *path)
{
    const struct mount_entry *mount = mount_table_holder(walk->table, path);
    for (size_t i = 0; mount && i < COUNT_OF(remote_filesystems); i++)
        if (text_after(mount->type, remote_filesystems[i]))
            return false;
    return walk->trusts_all || is_closed_to_pods(walk->policy, directory);
}

static char *follow(const struct walk *walk, const char *path)
{
    char *directory = xstrdup("/");
    scoped_free char *names = xstrdup(path);
    unsigned links = 0;
    for (char *rest = names, *name; (name = strsep(&rest, "/"));) {
        char *slash = strrchr(directory, '/'), target[PATH_MAX] = "";
        if (text_equal(name, ".."))
            slash[slash == directory] = '\0';
        if (!*name || text_equal(name, ".") || text_equal(name, ".."))
            continue;
        scoped_free char *next = xasprintf("%s/%s", directory + text_equal(directory, "/"), name);
        if (links < LINKS_MAX && may_follow(walk, directory, next) &&
            readlink(next, target, sizeof target - 1) > 0) {
            links++;
            if (*target == '/')
                directory[1] = '\0';
            rest = xasprintf("%s/%s", target, rest ?: "");
            free(names);
            names = rest;
        } else {
            free(directory);
            directory = pointer_take(next);
        }
    }
    return directory;
}

static void resolve(const struct walk *walk, char **paths, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        scoped_free char *real = follow(walk, paths[i]);
        if (*paths[i])
            message_set_text(&paths[i], real);
    }
}

Hedge__Share__Policy *policy_without_links(const Hedge__Share__Policy *policy,
                                           const struct mount_table *table)
{
    Hedge__Share__Policy *real = message_copy(policy);
    struct walk walk = {real, table, true};
    resolve(&walk, real->protected_paths, real->n_protected_paths);
    resolve(&walk, &real->managed_directory, 1);
    resolve(&walk, &real->own_directory, 1);
    walk.trusts_all = false;
    resolve(&walk, real->allowed_paths, real->n_allowed_paths);
    resolve(&walk, real->readable_paths, real->n_readable_paths);
    resolve(&walk, real->only_paths, real->n_only_paths);
    return real;
}
