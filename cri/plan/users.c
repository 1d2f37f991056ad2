/* A pod's user namespace. As under containerd, it has one range of users and one of groups, from 0 up, and
 * the pod's containers and mounts all name the same. */
#include "cri/plan/internal.h"

typedef Runtime__V1__IDMapping Mapping;

static const Runtime__V1__UserNamespace *asked_in(const Runtime__V1__NamespaceOption *namespaces)
{
    static const Runtime__V1__UserNamespace none = {.mode = RUNTIME__V1__NAMESPACE_MODE__NODE};
    return namespaces && namespaces->userns_options ? namespaces->userns_options : &none;
}

static int check_range(Mapping *const *mappings, size_t count, const char *field, struct err *e)
{
    if (count != 1)
        return err_set(e, EINVAL, "userns_options.%s must have one mapping, not %zu", field, count);
    if (mappings[0]->container_id != 0 || mappings[0]->length == 0)
        return err_set(e, EINVAL, "userns_options.%s must map the container's id 0", field);
    return 0;
}

int plan_user_namespace(struct pool *pool, const Runtime__V1__NamespaceOption *namespaces,
                        Hedge__V1__CreateRequest *zone, struct err *e)
{
    const Runtime__V1__UserNamespace *asked = asked_in(namespaces);
    if (asked->mode == RUNTIME__V1__NAMESPACE_MODE__NODE)
        return asked->n_uids || asked->n_gids
                   ? err_set(e, EINVAL, "userns_options cannot have mappings with the mode NODE")
                   : 0;
    if (asked->mode != RUNTIME__V1__NAMESPACE_MODE__POD)
        return err_set(e, EINVAL, "userns_options must have the mode POD or NODE");
    if (check_range(asked->uids, asked->n_uids, "uids", e) < 0 ||
        check_range(asked->gids, asked->n_gids, "gids", e) < 0)
        return -1;
    Hedge__V1__UserNamespace *made = zone->user_namespace = hedge_new(pool, user_namespace);
    made->first_uid = asked->uids[0]->host_id;
    made->uid_count = asked->uids[0]->length;
    made->first_gid = asked->gids[0]->host_id;
    made->gid_count = asked->gids[0]->length;
    return 0;
}

static bool are_equal(Mapping *const *a, size_t a_count, Mapping *const *b, size_t b_count)
{
    bool equal = a_count == b_count;
    for (size_t i = 0; equal && i < a_count; i++)
        equal = a[i]->host_id == b[i]->host_id && a[i]->container_id == b[i]->container_id &&
                a[i]->length == b[i]->length;
    return equal;
}

int plan_check_users(const struct plan_site *site, const Runtime__V1__ContainerConfig *config, struct err *e)
{
    const Runtime__V1__LinuxContainerSecurityContext *security =
        config->linux ? config->linux->security_context : NULL;
    const Runtime__V1__UserNamespace *pod = asked_in(site->namespaces),
                                     *own = asked_in(security ? security->namespace_options : NULL);
    if (own->mode != pod->mode || !are_equal(own->uids, own->n_uids, pod->uids, pod->n_uids) ||
        !are_equal(own->gids, own->n_gids, pod->gids, pod->n_gids))
        return err_set(e, EINVAL, "a container's userns_options must be those of its pod");
    for (size_t i = 0; i < config->n_mounts; i++) {
        const Runtime__V1__Mount *mount = config->mounts[i];
        if (!are_equal(mount->uidmappings, mount->n_uidmappings, pod->uids, pod->n_uids) ||
            !are_equal(mount->gidmappings, mount->n_gidmappings, pod->gids, pod->n_gids))
            return err_set(e, EINVAL,
                           "mount %.200s: its uidMappings and gidMappings must be those of its pod",
                           mount->container_path);
    }
    return 0;
}
