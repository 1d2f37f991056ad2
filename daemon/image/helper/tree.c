#include "daemon/image/helper/tree.h"

#include <inttypes.h>
#include <limits.h>
#include <search.h>

#include "lib/text.h"
#include "lib/units.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
#define INDEX_BYTES_MAX GIB

struct allocation {
    struct allocation *next;
    uint64_t data[];
};

struct walk {
    struct tree *tree;
    enum { WALK_LOOK, WALK_WHITEOUT, WALK_CREATE } purpose;
    int hops;
};

struct listing {
    struct dentry **entries;
    size_t count, room;
};

void *tree_allocate(struct tree *tree, size_t size)
{
    struct allocation *allocation = xcalloc(1, sizeof *allocation + size);
    allocation->next = tree->allocations;
    tree->allocations = allocation;
    tree->bytes += size;
    return allocation->data;
}

static struct inode *inode_copy(struct tree *tree, const struct inode *inode)
{
    return memcpy(tree_allocate(tree, sizeof *inode), inode, sizeof *inode);
}

static struct inode *implied_directory(struct tree *tree)
{
    return inode_copy(tree, &(struct inode){.attributes = {.mode = S_IFDIR | 0755, .xattrs = NO_INDEX}});
}

static bool is_directory(const struct dentry *dentry)
{
    return S_ISDIR(dentry->inode->attributes.mode);
}

void tree_init(struct tree *tree, uint64_t max_entries)
{
    *tree = (struct tree){.max_entries = max_entries};
    tree->root = tree_allocate(tree, sizeof *tree->root);
    *tree->root = (struct dentry){.name = "", .parent = tree->root, .inode = implied_directory(tree)};
}

static void drop_children(void *node)
{
    struct dentry *dentry = node;
    tdestroy(pointer_take(dentry->children), drop_children);
}

void tree_free(struct tree *tree)
{
    drop_children(tree->root);
    while (tree->allocations) {
        scoped_free struct allocation *first = tree->allocations;
        tree->allocations = first->next;
    }
}

void tree_begin_layer(struct tree *tree)
{
    tree->layer++;
}

char *path_clean(const char *path, struct err *e)
{
    scoped_free char *clean = xcalloc(1, strlen(path) + 1);
    size_t used = 0;
    for (size_t length = 0; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        bool is_up = length == 2 && text_after(path, "..");
        if (is_up && used == 0) {
            err_record(e, EINVAL, "the path leads outside the image");
            return NULL;
        }
        if (is_up) {
            const char *slash = memrchr(clean, '/', used);
            used = slash ? slash - clean : 0;
        } else if (length != 1 || *path != '.') {
            if (used)
                clean[used++] = '/';
            memcpy(clean + used, path, length);
            used += length;
        }
    }
    clean[used] = '\0';
    if (used < PATH_MAX)
        return pointer_take(clean);
    err_record(e, ENAMETOOLONG, "the path is longer than the limit of %d bytes", PATH_MAX - 1);
    return NULL;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct dentry *)a)->name, ((const struct dentry *)b)->name);
}

static struct dentry *child_named(const struct dentry *directory, const char *name)
{
    struct dentry **found = tfind(&(struct dentry){.name = name}, &directory->children, compare_names);
    return found ? *found : NULL;
}

static int count_entry(struct tree *tree, struct err *e)
{
    if (++tree->entries > tree->max_entries)
        return err_set(e, EFBIG, "the image has more than the limit of %" PRIu64 " files (images.max_files)",
                       tree->max_entries);
    if (tree->bytes > INDEX_BYTES_MAX)
        return err_set(e, EFBIG, "the image's names and attributes take more than the limit of %s",
                       size_format(INDEX_BYTES_MAX).text);
    return 0;
}

static struct dentry *child_add(struct tree *tree, struct dentry *directory, const char *name,
                                struct inode *inode, struct err *e)
{
    size_t length = strlen(name);
    if (length > NAME_MAX) {
        err_record(e, ENAMETOOLONG, "a name is longer than the limit of %d bytes", NAME_MAX);
        return NULL;
    }
    if (directory->depth == TREE_DEPTH_MAX) {
        err_record(e, EINVAL, "the path is deeper than the limit of %d directories", TREE_DEPTH_MAX);
        return NULL;
    }
    struct dentry *child = tree_allocate(tree, sizeof *child + length + 1);
    *child = (struct dentry){.name = memcpy(child + 1, name, length + 1),
                             .parent = directory,
                             .inode = inode,
                             .depth = directory->depth + 1};
    if (!tsearch(child, &directory->children, compare_names))
        abort();
    return child;
}

static void mark_named(struct tree *tree, struct dentry *dentry)
{
    for (; dentry->layer != tree->layer; dentry = dentry->parent)
        dentry->layer = tree->layer;
}

static struct dentry *resolve(struct walk *walk, struct dentry *from, const char *path, size_t length,
                              struct err *e);

static struct dentry *step(struct walk *walk, struct dentry *directory, const char *name, struct err *e)
{
    struct tree *tree = walk->tree;
    if (text_equal(name, ".") || text_equal(name, ".."))
        return name[1] ? directory->parent : directory;
    struct dentry *child = child_named(directory, name);
    if (!child && walk->purpose == WALK_CREATE)
        return count_entry(tree, e) < 0 ? NULL : child_add(tree, directory, name, implied_directory(tree), e);
    if (child && !S_ISLNK(child->inode->attributes.mode))
        return child;
    /* A whiteout below a link from its own layer is about the directory that the link replaced. */
    if (!child || (walk->purpose == WALK_WHITEOUT && child->layer == tree->layer)) {
        err_record(e, ENOENT, "no such file in the image");
        return NULL;
    }
    if (++walk->hops > TREE_LINK_HOPS_MAX) {
        err_record(e, ELOOP, "symbolic links form a loop, or a chain of more than %d", TREE_LINK_HOPS_MAX);
        return NULL;
    }
    const char *target = child->inode->target;
    return resolve(walk, *target == '/' ? tree->root : directory, target, strlen(target), e);
}

static struct dentry *require_directory(struct dentry *dentry, struct err *e)
{
    if (!dentry || is_directory(dentry))
        return dentry;
    err_record(e, ENOTDIR, "%s is not a directory", dentry->name);
    return NULL;
}

static struct dentry *resolve(struct walk *walk, struct dentry *from, const char *path, size_t length,
                              struct err *e)
{
    scoped_free char *copy = xstrndup(path, length);
    char *rest = NULL;
    for (char *name = strtok_r(copy, "/", &rest); name && from; name = strtok_r(NULL, "/", &rest))
        from = require_directory(from, e) ? step(walk, from, name, e) : NULL;
    return from;
}

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static struct dentry *parent_of(struct tree *tree, const char *path, int purpose, struct err *e)
{
    struct walk walk = {.tree = tree, .purpose = purpose};
    return require_directory(resolve(&walk, tree->root, path, last_name(path) - path, e), e);
}

static void list_node(const void *node, VISIT visit, void *context)
{
    struct listing *listing = context;
    if (visit != postorder && visit != leaf)
        return;
    if (listing->count + 1 == listing->room)
        listing->entries = xreallocarray(listing->entries, listing->room *= 2, sizeof *listing->entries);
    listing->entries[listing->count++] = *(struct dentry *const *)node;
}

struct dentry **tree_list(const struct dentry *directory)
{
    struct listing listing = {.entries = xcalloc(8, sizeof *listing.entries), .room = 8};
    twalk_r(directory->children, list_node, &listing);
    listing.entries[listing.count] = NULL;
    return listing.entries;
}

static void prune_below(struct tree *tree, struct dentry *directory);

/* Whiteouts hide only what earlier layers made, wherever they stand in their own. */
static void prune(struct tree *tree, struct dentry *dentry)
{
    if (dentry->layer == tree->layer) {
        prune_below(tree, dentry);
        return;
    }
    drop_children(dentry);
    tdelete(dentry, &dentry->parent->children, compare_names);
}

static void prune_below(struct tree *tree, struct dentry *directory)
{
    if (directory->pruned_layer == tree->layer)
        return;
    directory->pruned_layer = tree->layer;
    scoped_free struct dentry **children = tree_list(directory);
    for (struct dentry **child = children; *child; child++)
        prune(tree, *child);
}

int tree_whiteout(struct tree *tree, const char *path, struct err *e)
{
    if (!text_after(path, WHITEOUT) && !strstr(path, "/" WHITEOUT))
        return 0;
    if (count_entry(tree, e) < 0)
        return -1;
    const char *hidden = text_after(last_name(path), WHITEOUT);
    if (!hidden)
        return 1;
    if (!*hidden || text_equal(hidden, ".") || text_equal(hidden, ".."))
        return err_set(e, EINVAL, "the whiteout names no file, or one outside its directory");
    struct dentry *directory = parent_of(tree, path, WALK_WHITEOUT, e);
    if (!directory)
        return e->code == ELOOP ? -1 : 1;
    struct dentry *child = child_named(directory, hidden);
    if (text_equal(last_name(path), OPAQUE))
        prune_below(tree, directory);
    else if (child)
        prune(tree, child);
    return 1;
}

static int attach(struct tree *tree, const char *path, struct inode *inode, struct err *e)
{
    bool makes_directory = S_ISDIR(inode->attributes.mode);
    if (!*path && !makes_directory)
        return err_set(e, EINVAL, "the root of the image must be a directory");
    struct dentry *directory = count_entry(tree, e) < 0 ? NULL : parent_of(tree, path, WALK_CREATE, e);
    if (!directory)
        return -1;
    struct dentry *dentry = *path ? child_named(directory, last_name(path)) : tree->root;
    if (!dentry && !(dentry = child_add(tree, directory, last_name(path), inode, e)))
        return -1;
    if (!makes_directory)
        drop_children(dentry);
    dentry->inode = inode;
    mark_named(tree, dentry);
    return 0;
}

int tree_put(struct tree *tree, const char *path, const struct inode *inode, struct err *e)
{
    return attach(tree, path, inode_copy(tree, inode), e);
}

int tree_link(struct tree *tree, const char *path, const char *target, struct err *e)
{
    const struct dentry *directory = parent_of(tree, target, WALK_LOOK, e);
    const struct dentry *original = directory ? child_named(directory, last_name(target)) : NULL;
    if (!original)
        return err_set(e, EINVAL, "it is a hard link to %s, which is not in the image", target);
    if (is_directory(original))
        return err_set(e, EINVAL, "it is a hard link to the directory %s", target);
    return attach(tree, path, original->inode, e);
}

const struct inode *tree_find(struct tree *tree, const char *path)
{
    struct err absent;
    struct walk walk = {.tree = tree, .purpose = WALK_LOOK};
    const struct dentry *dentry = resolve(&walk, tree->root, path, strlen(path), &absent);
    return dentry ? dentry->inode : NULL;
}
