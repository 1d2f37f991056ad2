#include "zone-init/binds.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/text.h"
#include "zone-init/contents.h"
#include "zone-init/mounts.h"
#include "zone-init/path.h"
#include "zone-init/userns.h"
#include "zone-init/volume.h"

struct bind {
    int copy;
    char *destination; /* clean */
    bool read_only;
    size_t depth, position;
};

/* Takes over `copy`. */
static void add(struct binds *binds, int copy, const char *destination, bool read_only)
{
    struct bind bind = {copy, path_clean(destination), read_only, 0, binds->count};
    for (const char *slash = bind.destination; (slash = strchr(slash, '/')); slash++)
        bind.depth++;
    binds->list = xreallocarray(binds->list, binds->count + 1, sizeof bind);
    binds->list[binds->count++] = bind;
}

void binds_free(struct binds *binds)
{
    for (size_t i = 0; i < binds->count; i++) {
        close(binds->list[i].copy);
        free(binds->list[i].destination);
    }
    free(binds->list);
}

static int copy_part(const Mount *mount, struct err *e)
{
    if (*mount->destination != '/')
        return err_set(e, EINVAL, "the destination is not an absolute path");
    scoped_fd int root = volume_open(mount->volume, e);
    scoped_fd int part = root < 0 ? -1 : contents_open_part(root, mount->sub_path, e);
    if (part < 0)
        return -1;
    int copy = open_tree(part, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
    return copy < 0 ? err_sys(e, "bind the volume") : copy;
}

int binds_collect(struct binds *binds, const StartContainer *container, struct err *e)
{
    if (container->n_mounts > MOUNTS_MAX)
        return err_set(e, E2BIG, "a container has at most %d mounts", MOUNTS_MAX);
    for (size_t i = 0; i < container->n_mounts; i++) {
        const Mount *mount = container->mounts[i];
        int copy = copy_part(mount, e);
        if (copy < 0)
            return err_wrap(e, "mount %.256s", mount->destination);
        add(binds, copy, mount->destination, mount->read_only);
        if (userns_map_mount(copy, e) < 0)
            return err_wrap(e, "mount %.256s", mount->destination);
    }
    return 0;
}

static const struct bind *find(const struct binds *binds, const char *clean_destination)
{
    for (size_t i = 0; i < binds->count; i++)
        if (text_equal(binds->list[i].destination, clean_destination))
            return &binds->list[i];
    return NULL;
}

int binds_keep_in_view(struct binds *binds, const char *path, struct err *e)
{
    const char *name;
    scoped_free char *parent = path_split(path + 1, &name);
    const struct bind *cover = find(binds, parent);
    if (!cover || find(binds, path + 1))
        return 0;
    int copy = mount_copy(path, e);
    if (copy < 0)
        return -1;
    add(binds, copy, path, cover->read_only);
    return 0;
}

static int shallow_first(const void *first, const void *second)
{
    const struct bind *a = first, *b = second;
    if (a->depth != b->depth)
        return a->depth < b->depth ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static int attach(int root, const struct bind *bind, struct err *e)
{
    struct stat top, source, covered;
    if (fstat(root, &top) < 0 || fstat(bind->copy, &source) < 0)
        return err_sys(e, "look at the volume");
    bool is_directory = S_ISDIR(source.st_mode);
    scoped_fd int target = path_open_or_make(root, bind->destination, PATH_LINKS_ROOTED,
                                             is_directory ? S_IFDIR | 0755 : S_IFREG | 0644, 0755, e);
    if (target < 0)
        return -1;
    if (fstat(target, &covered) < 0)
        return err_sys(e, "look at the destination");
    if (covered.st_dev == top.st_dev && covered.st_ino == top.st_ino)
        return err_set(e, EINVAL, "a volume cannot cover the container's root");
    if (S_ISDIR(covered.st_mode) != is_directory)
        return err_set(e, ENOTDIR,
                       is_directory ? "a directory cannot cover a file" : "a file cannot cover a directory");
    if (move_mount(bind->copy, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return err_sys(e, "attach the volume");
    return 0;
}

int binds_attach(struct binds *binds, bool with_devices, struct err *e)
{
    if (!binds->count)
        return 0;
    scoped_fd int root = open("/", O_PATH | O_CLOEXEC);
    if (root < 0)
        return err_sys(e, "open the container's root");
    qsort(binds->list, binds->count, sizeof *binds->list, shallow_first);
    for (size_t i = 0; i < binds->count; i++)
        if (attach(root, &binds->list[i], e) < 0)
            return err_wrap(e, "mount /%.256s", binds->list[i].destination);
    for (size_t i = 0; i < binds->count; i++) {
        const struct bind *bind = &binds->list[i];
        struct mount_attr change = {.attr_set = bind->read_only ? MOUNT_ATTR_RDONLY : 0,
                                    .attr_clr = with_devices ? MOUNT_ATTR_NODEV : 0};
        if (mount_setattr(bind->copy, "", AT_EMPTY_PATH, &change, sizeof change) < 0)
            return err_sys(e, "set the options of the mount on /%.256s", bind->destination);
    }
    return 0;
}
