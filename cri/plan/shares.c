/* Mounts and devices that are the node's own: hostPath, and persistent volumes. Their filesystems may hang,
 * so nothing here looks at them; zoned's policy decides whether the pod may have them. */
#include "cri/plan/internal.h"
#include "lib/text.h"

#define ACCESS(name) HEDGE__V1__VOLUME__ACCESS__##name
#define PROPAGATION(name) RUNTIME__V1__MOUNT_PROPAGATION__PROPAGATION_##name

static bool follows_mounts(const Runtime__V1__Mount *mount)
{
    return mount->propagation == PROPAGATION(HOST_TO_CONTAINER);
}

/* The table has no links, and kubelet's directory may be one. */
static const char *in_table(struct pool *pool, const struct plan_site *site, const char *path)
{
    const char *directory = plan_pod_directory(pool, site), *rest = text_after(path, directory);
    scoped_free char *real = rest ? realpath(directory, NULL) : NULL;
    return real ? pool_keep(pool, xasprintf("%s/%s", real, rest)) : path;
}

char *plan_place_within(struct pool *pool, const struct plan_site *site, const char *inner, const char *outer)
{
    inner = in_table(pool, site, inner), outer = in_table(pool, site, outer);
    const struct mount_entry *of_inner = mount_table_holder(&site->node_mounts, inner),
                             *of_outer = mount_table_holder(&site->node_mounts, outer);
    if (!of_inner || !of_outer || of_inner->device != of_outer->device)
        return NULL;
    char *inner_path = pool_keep(pool, mount_entry_inner_path(of_inner, inner));
    scoped_free char *outer_path = mount_entry_inner_path(of_outer, outer);
    char *rest = (char *)path_below(inner_path, outer_path);
    return rest ? rest + (*rest == '/') : NULL;
}

static bool can_stand_in(const Runtime__V1__Mount *other, const Runtime__V1__Mount *wanted)
{
    return *other->host_path == '/' && follows_mounts(other) == follows_mounts(wanted) &&
           (wanted->readonly || !other->readonly);
}

/* kubelet binds each subPath to a path of its own. If the pod mounts that directory already, or one around
 * it, this makes them one filesystem in the zone. Else the zone gets no more than the subPath. */
static void join_sub_path(struct pool *pool, const struct plan_site *site, const Runtime__V1__Mount *wanted,
                          Hedge__V1__Mount *mount)
{
    const char *longest = NULL;
    for (size_t i = 0; i < site->n_mounts; i++) {
        const Runtime__V1__Mount *other = site->mounts[i];
        char *rest = can_stand_in(other, wanted)
                         ? plan_place_within(pool, site, wanted->host_path, other->host_path)
                         : NULL;
        /* The kernel marks a directory that has lost its name so. */
        if (!rest || strstr(rest, "//deleted") || (longest && strlen(rest) <= strlen(longest)))
            continue;
        longest = rest;
        mount->volume->source = other->host_path;
        mount->sub_path = rest;
    }
}

void plan_share(struct pool *pool, const struct plan_site *site, const Runtime__V1__Mount *wanted,
                Hedge__V1__Mount *mount)
{
    char *pod_directory = plan_pod_directory(pool, site);
    const char *rest = text_after(wanted->host_path, pod_directory);
    Hedge__V1__Volume *volume = mount->volume;
    volume->kind = HEDGE__V1__VOLUME__KIND__SHARED;
    volume->source = wanted->host_path;
    volume->access = !wanted->readonly             ? ACCESS(WRITE)
                     : wanted->recursive_read_only ? ACCESS(READ)
                                                   : ACCESS(READ_TOP);
    volume->follows_mounts = follows_mounts(wanted);
    volume->create_missing = !rest;
    volume->own_directory = pool_keep(pool, xasprintf("%svolumes", pod_directory));
    if (rest && text_after(rest, SUB_PATHS))
        join_sub_path(pool, site, wanted, mount);
}

Hedge__V1__Mount *plan_device(struct pool *pool, const struct plan_site *site,
                              const Runtime__V1__Device *wanted, struct err *e)
{
    const char *permissions = wanted->permissions;
    if (permissions[strspn(permissions, "rwm")] || (*permissions && !strchr(permissions, 'r'))) {
        scoped_free char *feature = xasprintf("the device %.200s with the permissions \"%.10s\"",
                                              wanted->container_path, permissions);
        plan_refuse(e, feature, "they can be r or rw, with or without m");
        return NULL;
    }
    Hedge__V1__Mount *mount = hedge_new(pool, mount);
    mount->destination = plan_absolute(pool, wanted->container_path);
    mount->read_only = *permissions && !strchr(permissions, 'w');
    mount->volume = hedge_new(pool, volume);
    mount->volume->kind = HEDGE__V1__VOLUME__KIND__DEVICE;
    mount->volume->source = wanted->host_path;
    mount->volume->access = mount->read_only ? ACCESS(READ) : ACCESS(WRITE);
    mount->volume->own_directory =
        pool_keep(pool, xasprintf("%svolumeDevices", plan_pod_directory(pool, site)));
    return mount;
}
