/* Mounts and devices that are the node's own: hostPath, and persistent volumes. Their filesystems may hang,
 * so nothing here looks at them; zoned's policy decides whether the pod may have them. */
#include "cri/plan/internal.h"
#include "lib/mount-table.h"
#include "lib/text.h"

#define ACCESS(name) HEDGE__V1__VOLUME__ACCESS__##name
#define PROPAGATION(name) RUNTIME__V1__MOUNT_PROPAGATION__PROPAGATION_##name

static bool follows_mounts(const Runtime__V1__Mount *mount)
{
    return mount->propagation == PROPAGATION(HOST_TO_CONTAINER);
}

/* Where `inner` lies within `outer`, as "" or "/NAME...". NULL if it does not. */
static char *place_within(struct pool *pool, const struct mount_table *table, const char *inner,
                          const char *outer)
{
    const struct mount_entry *of_inner = mount_table_holder(table, inner),
                             *of_outer = mount_table_holder(table, outer);
    if (!of_inner || !of_outer || of_inner->device != of_outer->device)
        return NULL;
    char *inner_path = pool_keep(pool, mount_entry_inner_path(of_inner, inner));
    scoped_free char *outer_path = mount_entry_inner_path(of_outer, outer);
    return (char *)path_below(inner_path, outer_path);
}

static bool can_stand_in(const Runtime__V1__Mount *other, const Runtime__V1__Mount *wanted)
{
    return *other->host_path == '/' && follows_mounts(other) == follows_mounts(wanted) &&
           (wanted->readonly || !other->readonly);
}

/* kubelet binds each subPath to a path of its own. If the pod mounts that directory already, or one around
 * it, this makes them one filesystem in the zone. Else the zone gets no more than the subPath. */
static int join_sub_path(struct pool *pool, const struct plan_site *site, const Runtime__V1__Mount *wanted,
                         Hedge__V1__Mount *mount, struct err *e)
{
    scoped_mount_table table = {0};
    if (mount_table_read(&table, e) < 0)
        return -1;
    const char *longest = NULL;
    for (size_t i = 0; i < site->n_mounts; i++) {
        const Runtime__V1__Mount *other = site->mounts[i];
        char *rest = can_stand_in(other, wanted)
                         ? place_within(pool, &table, wanted->host_path, other->host_path)
                         : NULL;
        /* The kernel marks a directory that has lost its name so. */
        if (!rest || strstr(rest, "//deleted") || (longest && strlen(rest) <= strlen(longest)))
            continue;
        longest = rest;
        mount->volume->source = other->host_path;
        mount->sub_path = rest + (*rest == '/');
    }
    return 0;
}

int plan_share(struct pool *pool, const struct plan_site *site, const Runtime__V1__Mount *wanted,
               Hedge__V1__Mount *mount, struct err *e)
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
    return rest && text_after(rest, "volume-subpaths/") ? join_sub_path(pool, site, wanted, mount, e) : 0;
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
