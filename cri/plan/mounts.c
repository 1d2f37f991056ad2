/* The CRI gives a mount as a bare path of the node. Where that is in kubelet's directory tells what it is. */
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "cri/plan/internal.h"
#include "lib/text.h"

#define KIND(name) HEDGE__V1__VOLUME__KIND__##name
#define EMPTY_DIR "volumes/kubernetes.io~empty-dir/"

/* Those that kubelet fills, and changes while they are mounted. */
static const char *const filled_volumes[] = {
    "volumes/kubernetes.io~configmap/",
    "volumes/kubernetes.io~secret/",
    "volumes/kubernetes.io~projected/",
    "volumes/kubernetes.io~downward-api/",
};

char *plan_pod_directory(struct pool *pool, const struct plan_site *site)
{
    const char *root = site->settings->kubernetes.kubelet_directory;
    size_t root_length = strlen(root);
    while (root_length && root[root_length - 1] == '/')
        root_length--;
    return pool_keep(pool, xasprintf("%.*s/pods/%s/", (int)root_length, root, site->pod_uid));
}

/* What follows the pod's own directory in `path`, or NULL. */
static const char *within_pod(const struct plan_site *site, const char *path)
{
    scoped_pool pool = {0};
    return strstr(path, "/..") ? NULL : text_after(path, plan_pod_directory(&pool, site));
}

static bool names_one_in(const char *rest, const char *directory)
{
    const char *name = text_after(rest, directory);
    return name && *name && !strchr(name, '/');
}

bool plan_is_message_file(const struct plan_site *site, const Runtime__V1__Mount *mount)
{
    const char *rest = within_pod(site, mount->host_path);
    return rest && text_after(rest, "containers/");
}

static int describe_empty_dir(char *path, Hedge__V1__Volume *volume, struct err *e)
{
    scoped_free char *parent_path = xasprintf("%s/..", path);
    struct stat own, parent;
    struct statfs filesystem;
    if (stat(path, &own) < 0 || stat(parent_path, &parent) < 0 || statfs(path, &filesystem) < 0)
        return err_sys(e, "look at %s", path);
    if (filesystem.f_type == HUGETLBFS_MAGIC)
        return plan_refuse(e, "an emptyDir of huge pages", "paravirtual machines have none");
    bool in_memory = filesystem.f_type == TMPFS_MAGIC && own.st_dev != parent.st_dev;
    volume->source = path;
    volume->kind = in_memory ? KIND(MEMORY) : KIND(DISK);
    volume->size_bytes = in_memory ? filesystem.f_blocks * (uint64_t)filesystem.f_bsize : 0;
    return 0;
}

/* These return 0 for what is the node's own. `rest` is the end of `path`. A volume of the same name proves
 * nothing: a persistent volume's subPaths go by its name, not the pod's for it. */
static int describe_sub_path(struct pool *pool, const struct plan_site *site, const char *path,
                             const char *rest, Hedge__V1__Mount *mount, struct err *e)
{
    const char *name = text_after(rest, SUB_PATHS), *directory = plan_pod_directory(pool, site);
    if (!name)
        return 0;
    int length = (int)strcspn(name, "/");
    char *empty_dir = pool_keep(pool, xasprintf("%s" EMPTY_DIR "%.*s", directory, length, name));
    char *within = plan_place_within(pool, site, path, empty_dir);
    if (within) {
        mount->sub_path = within;
        return describe_empty_dir(empty_dir, mount->volume, e) < 0 ? -1 : 1;
    }
    /* As under runc, a subPath of these does not follow changes. */
    mount->volume->kind = KIND(COPY);
    for (size_t i = 0; i < COUNT_OF(filled_volumes); i++) {
        scoped_free char *filled = xasprintf("%s%s%.*s", directory, filled_volumes[i], length, name);
        if (plan_place_within(pool, site, path, filled))
            return 1;
    }
    return 0;
}

static int describe(struct pool *pool, const struct plan_site *site, const Runtime__V1__Mount *wanted,
                    Hedge__V1__Mount *mount, struct err *e)
{
    const char *rest = within_pod(site, wanted->host_path);
    if (!rest)
        return 0;
    mount->volume->source = wanted->host_path;
    mount->volume->kind = plan_is_message_file(site, wanted) ? KIND(COPY) : KIND(MIRROR);
    if (text_equal(rest, "etc-hosts") || mount->volume->kind == KIND(COPY))
        return 1;
    for (size_t i = 0; i < COUNT_OF(filled_volumes); i++)
        if (names_one_in(rest, filled_volumes[i]))
            return 1;
    if (names_one_in(rest, EMPTY_DIR))
        return describe_empty_dir(wanted->host_path, mount->volume, e) < 0 ? -1 : 1;
    return describe_sub_path(pool, site, wanted->host_path, rest, mount, e);
}

static int check_options(const Runtime__V1__Mount *wanted, struct err *e)
{
    bool is_private = wanted->propagation == RUNTIME__V1__MOUNT_PROPAGATION__PROPAGATION_PRIVATE;
    if (!is_private && wanted->propagation != RUNTIME__V1__MOUNT_PROPAGATION__PROPAGATION_HOST_TO_CONTAINER)
        return plan_refuse(e, "mountPropagation: Bidirectional", "its kernel's mounts cannot reach the node");
    if (wanted->recursive_read_only && (!wanted->readonly || !is_private))
        return err_set(e, EINVAL, "recursiveReadOnly needs readOnly, and no mountPropagation");
    /* kubelet gives any subPath as image_sub_path too, which means nothing without an image. */
    if (plan_is_image(wanted) == (*wanted->host_path != '\0'))
        return err_set(e, EINVAL, "it needs either a host path or an image");
    return 0;
}

bool plan_is_image(const Runtime__V1__Mount *mount)
{
    return mount->image && *mount->image->image;
}

static int describe_image(const Runtime__V1__Mount *wanted, Hedge__V1__Mount *mount)
{
    mount->volume->kind = KIND(IMAGE);
    mount->volume->source = wanted->image->image;
    mount->sub_path = wanted->image_sub_path;
    mount->read_only = true;
    return 1;
}

/* Kubernetes allows a relative mountPath. */
char *plan_absolute(struct pool *pool, const char *container_path)
{
    return pool_keep(pool, xasprintf("/%s", container_path + (*container_path == '/')));
}

Hedge__V1__Mount *plan_mount(struct pool *pool, const struct plan_site *site,
                             const Runtime__V1__Mount *wanted, struct err *e)
{
    Hedge__V1__Mount *mount = hedge_new(pool, mount);
    mount->volume = hedge_new(pool, volume);
    mount->destination = plan_absolute(pool, wanted->container_path);
    mount->read_only = wanted->readonly;
    int described = check_options(wanted, e) < 0 ? -1
                    : plan_is_image(wanted)      ? describe_image(wanted, mount)
                                                 : describe(pool, site, wanted, mount, e);
    if (described == 0)
        plan_share(pool, site, wanted, mount);
    if (described >= 0)
        return mount;
    err_prepend(e, "mount %.200s", wanted->container_path);
    return NULL;
}
