#include "daemon/share/policy.h"

#include "lib/text.h"

/* Wherever they are mounted, these are the node's kernel. */
static const char *const kernel_filesystems[] = {
    "binfmt_misc", "bpf",    "cgroup", "cgroup2", "configfs", "debugfs",    "devpts", "devtmpfs", "efivarfs",
    "fusectl",     "mqueue", "nsfs",   "proc",    "pstore",   "securityfs", "sysfs",  "tracefs",  "xenfs",
};

/* What the names of a place have shown. */
struct findings {
    bool is_allowed, is_allowed_to_read, is_own, is_listed;
    bool is_unmanaged; /* one lies outside the managed directory */
    struct err danger;
};

static bool lies_in(const char *path, const char *directory)
{
    return *directory && path_below(path, directory);
}

static bool lies_in_any(const char *path, char *const *directories, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (lies_in(path, directories[i]))
            return true;
    return false;
}

static void note_overlap(const char *name, const char *guarded, struct findings *found)
{
    if (found->danger.code || !*guarded)
        return;
    if (text_equal(name, guarded))
        err_record(&found->danger, EPERM, "it leads to %.200s", guarded);
    else if (path_below(name, guarded))
        err_record(&found->danger, EPERM, "it leads to %.300s, a part of %.200s", name, guarded);
    else if (path_below(guarded, name))
        err_record(&found->danger, EPERM, "it holds %.200s", guarded);
}

/* `name` is where `mount` shows the place or, unless `is_whole`, a part of it. */
static void note_name(const Hedge__Share__Policy *policy, struct place place, const struct mount_entry *mount,
                      const char *name, bool is_whole, struct findings *found)
{
    const char *managed = policy->managed_directory;
    bool is_managed_mount = lies_in(mount->point, managed) && !text_equal(mount->point, managed);
    /* Not the bare directories around its volumes, where it could plant links for the node to follow. */
    bool is_own = is_whole && lies_in(name, policy->own_directory) &&
                  (is_managed_mount || (place.is_as_named && text_equal(name, place.path)));
    if (is_whole) {
        found->is_own |= is_own;
        found->is_allowed |= lies_in_any(name, policy->allowed_paths, policy->n_allowed_paths);
        found->is_allowed_to_read |= lies_in_any(name, policy->readable_paths, policy->n_readable_paths);
        found->is_listed |= lies_in_any(name, policy->only_paths, policy->n_only_paths);
        found->is_unmanaged |= !lies_in(name, managed);
    }
    /* Being some zone's volume as well does not make a directory dangerous. */
    if (is_own || is_managed_mount)
        return;
    for (size_t i = 0; i < policy->n_protected_paths; i++)
        note_overlap(name, policy->protected_paths[i], found);
    note_overlap(name, managed, found);
}

static void note_names(const Hedge__Share__Policy *policy, const struct mount_table *table,
                       struct place place, struct findings *found)
{
    scoped_free char *inner = mount_entry_inner_path(place.mount, place.path);
    for (const struct mount_entry *mount = table->entries; mount < table->entries + table->count; mount++) {
        if (mount->device != place.mount->device)
            continue;
        const char *rest = path_below(inner, mount->root);
        scoped_free char *name = path_extend(mount->point, rest ?: "");
        if (rest || path_below(mount->root, inner))
            note_name(policy, place, mount, name, rest != NULL, found);
    }
    for (size_t i = 0; i < COUNT_OF(kernel_filesystems) && !found->danger.code; i++)
        if (text_equal(place.mount->type, kernel_filesystems[i]))
            err_record(&found->danger, EPERM, "it leads to the node's %s", place.mount->type);
}

static enum verdict judge_one(const Hedge__Share__Policy *policy, const struct mount_table *table,
                              struct place place, struct err *e)
{
    struct findings found = {0};
    note_names(policy, table, place, &found);
    if (found.is_allowed)
        return VERDICT_WRITABLE;
    if (!found.danger.code && !found.is_own && !found.is_unmanaged)
        err_record(&found.danger, EPERM, "it is another's part of %.200s", policy->managed_directory);
    if (!found.danger.code && (found.is_own || found.is_listed || !policy->n_only_paths))
        return VERDICT_WRITABLE;
    if (found.is_allowed_to_read) {
        err_record(e, EPERM, "volumes.readable_paths allows it only read-only");
        return VERDICT_READ_ONLY;
    }
    if (found.danger.code)
        return err_set(e, EPERM, "%s, which would give away the node (see volumes.allowed_paths)",
                       found.danger.text);
    return err_set(e, EPERM, "%.300s is not among volumes.only_paths", place.path);
}

enum verdict policy_judge(const Hedge__Share__Policy *policy, const struct mount_table *table,
                          struct place place, struct err *e)
{
    enum verdict verdict = judge_one(policy, table, place, e);
    for (size_t i = 0; i < table->count && verdict != VERDICT_REFUSED; i++) {
        const struct mount_entry *mount = &table->entries[i];
        const char *rest = path_below(mount->point, place.path);
        if (!rest || !*rest)
            continue;
        struct err why;
        enum verdict of_part = judge_one(policy, table, (struct place){mount->point, mount, false}, &why);
        if (of_part < verdict) {
            err_record(e, why.code, "its mount %.200s: %s", mount->point, why.text);
            verdict = of_part;
        }
    }
    return verdict;
}
