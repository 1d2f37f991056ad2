#include "daemon/share/nodes.h"

#include <string.h>

#define STATUS_FIELDS (STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID)

enum { BUCKETS = 16384, HELD_DIRECTORIES = 32 };

static struct node root = {.id = FUSE_ROOT_ID};
static struct place root_place;
static struct statx root_status;

static LIST_HEAD(, node) buckets[BUCKETS];

/* Only these are evicted. The zone never looks up a working directory or a bound socket again. */
static TAILQ_HEAD(, node) files_by_age = TAILQ_HEAD_INITIALIZER(files_by_age);
static size_t file_count, other_count;

/* The directories last used, which spare most requests a walk from the root. */
static struct held {
    uint64_t id; /* 0 if free */
    int fd;
    bool is_in_submount;
    uint64_t used;
} held[HELD_DIRECTORIES];
static uint64_t uses;

static uint64_t mix(uint64_t digest, uint64_t value)
{
    digest = (digest ^ value) * 0xff51afd7ed558ccdU;
    digest = (digest ^ digest >> 32) * 0xc4ceb9fe1a85ec53U;
    return digest ^ digest >> 29;
}

static uint64_t id_of(const struct statx *status)
{
    uint64_t id = mix(mix(0, status->stx_ino), status->stx_mnt_id);
    id = mix(id, (uint64_t)status->stx_dev_major << 32 | status->stx_dev_minor);
    if (status->stx_mask & STATX_BTIME)
        id = mix(mix(id, (uint64_t)status->stx_btime.tv_sec), status->stx_btime.tv_nsec);
    return MAX(mix(id, status->stx_mode & S_IFMT), FUSE_ROOT_ID + 1);
}

uint64_t inode_number(uint32_t major, uint32_t minor, uint64_t inode)
{
    uint64_t device = (major ^ root_status.stx_dev_major) << 20 | (minor ^ root_status.stx_dev_minor);
    return inode ^ device << 32;
}

int place_status(struct place place, struct statx *status)
{
    int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH;
    return or_errno(statx(place.directory, place.name, flags, STATUS_FIELDS, status));
}

int nodes_open(const char *path, struct err *e)
{
    root_place = (struct place){AT_FDCWD, path};
    if (place_status(root_place, &root_status) < 0)
        return err_sys(e, "look at the volume");
    root.type = root_status.stx_mode & S_IFMT;
    if (S_ISREG(root.type))
        return 0;
    root_place = (struct place){open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC), "."};
    return root_place.directory < 0 ? err_sys(e, "open the volume") : 0;
}

static bool is_evictable(mode_t mode)
{
    return S_ISREG(mode) || S_ISLNK(mode);
}

static void make_youngest(struct node *node)
{
    if (!is_evictable(node->type))
        return;
    TAILQ_REMOVE(&files_by_age, node, by_age);
    TAILQ_INSERT_TAIL(&files_by_age, node, by_age);
}

struct node *node_find(uint64_t id)
{
    if (id == FUSE_ROOT_ID)
        return &root;
    struct node *node;
    LIST_FOREACH (node, &buckets[id % BUCKETS], in_bucket)
        if (node->id == id) {
            make_youngest(node);
            break;
        }
    return node;
}

static void let_go(struct held *directory)
{
    if (directory->id)
        close(directory->fd);
    *directory = (struct held){0};
}

static struct held *find_held(const struct node *node)
{
    for (size_t i = 0; i < HELD_DIRECTORIES; i++)
        if (held[i].id == node->id)
            return &held[i];
    return NULL;
}

static void let_go_of(const struct node *node)
{
    struct held *directory = S_ISDIR(node->type) ? find_held(node) : NULL;
    if (directory)
        let_go(directory);
}

void node_renew(struct node *node)
{
    node->generation++;
    let_go_of(node);
}

void nodes_end_request(void)
{
    for (size_t i = 0; i < HELD_DIRECTORIES; i++)
        if (held[i].is_in_submount)
            let_go(&held[i]);
}

static bool is_idle(const struct node *node)
{
    return node != &root && !node->children && LIST_EMPTY(&node->handles);
}

void node_forget(struct node *node, uint64_t lookups)
{
    node->lookups -= MIN(lookups, node->lookups);
    while (!node->lookups && is_idle(node)) {
        struct node *parent = node->parent;
        let_go_of(node);
        LIST_REMOVE(node, in_bucket);
        if (is_evictable(node->type))
            TAILQ_REMOVE(&files_by_age, node, by_age);
        --*(is_evictable(node->type) ? &file_count : &other_count);
        free(node->name);
        free(node);
        parent->children--;
        node = parent;
    }
}

/* Fewer files than the limit can be open, so one is idle. */
static bool make_room(mode_t mode)
{
    if (!is_evictable(mode))
        return other_count < OTHER_NODES_MAX;
    while (file_count == FILE_NODES_MAX) {
        struct node *oldest = TAILQ_FIRST(&files_by_age);
        if (is_idle(oldest))
            node_forget(oldest, UINT64_MAX);
        else
            make_youngest(oldest);
    }
    return true;
}

static bool lies_within(const struct node *inner, const struct node *outer)
{
    for (; inner && S_ISDIR(outer->type); inner = inner->parent)
        if (inner == outer)
            return true;
    return false;
}

static bool rename_node(struct node *node, struct node *parent, const char *name)
{
    struct node *former = node->parent;
    if (former == parent && strcmp(node->name, name) == 0)
        return true;
    if (lies_within(parent, node))
        return false;
    free(node->name);
    node->name = xstrdup(name);
    node->parent = parent;
    parent->children++;
    former->children--;
    node_forget(former, 0);
    return true;
}

static struct node *add(struct node *parent, const char *name, const struct statx *status)
{
    /* Counted first, so that an eviction does not take it along. */
    parent->children++;
    if (!make_room(status->stx_mode)) {
        parent->children--;
        return NULL;
    }
    struct node *node = xcalloc(1, sizeof *node);
    *node = (struct node){
        .id = id_of(status), .type = status->stx_mode & S_IFMT, .parent = parent, .name = xstrdup(name)};
    LIST_INSERT_HEAD(&buckets[node->id % BUCKETS], node, in_bucket);
    if (is_evictable(node->type))
        TAILQ_INSERT_TAIL(&files_by_age, node, by_age);
    ++*(is_evictable(node->type) ? &file_count : &other_count);
    return node;
}

struct node *node_learn(struct node *parent, const char *name, const struct statx *status)
{
    struct node *node = node_find(id_of(status));
    if (node ? !rename_node(node, parent, name) : !(node = add(parent, name, status)))
        return NULL;
    node->lookups++;
    node->was_refused = false;
    return node;
}

void node_moved(struct node *parent, const char *name, const struct statx *status)
{
    struct node *node = node_find(id_of(status));
    if (node)
        rename_node(node, parent, name);
}

static int verify(const struct node *node, struct place place, struct statx *status)
{
    int result = place_status(place, status);
    if (result == -ENOENT || (result == 0 && node != &root && id_of(status) != node->id))
        return -ESTALE;
    return result;
}

/* O_NONBLOCK, since the name may have become a pipe's. */
static int open_at(const struct node *node, struct place place, int flags, struct statx *status)
{
    scoped_fd int fd = openat(place.directory, place.name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        int error = -errno;
        return verify(node, place, status) == -ESTALE ? -ESTALE : error;
    }
    int result = verify(node, (struct place){fd, ""}, status);
    return result < 0 ? result : fd_take(&fd);
}

static int hold(const struct node *node, int parent)
{
    struct statx status;
    int fd = open_at(node, (struct place){parent, node->name}, O_PATH | O_DIRECTORY, &status);
    if (fd < 0)
        return fd;
    struct held *oldest = held;
    for (size_t i = 0; i < HELD_DIRECTORIES; i++)
        if (held[i].used < oldest->used)
            oldest = &held[i];
    let_go(oldest);
    *oldest = (struct held){node->id, fd, status.stx_mnt_id != root_status.stx_mnt_id, ++uses};
    return fd;
}

int node_directory(struct node *node)
{
    if (!S_ISDIR(node->type))
        return -ENOTDIR;
    const struct node *way[DEPTH_MAX];
    size_t steps = 0;
    struct held *start = NULL;
    for (; node != &root && !(start = find_held(node)); node = node->parent) {
        if (steps == DEPTH_MAX)
            return -ENAMETOOLONG;
        way[steps++] = node;
    }
    if (start)
        start->used = ++uses;
    int fd = start ? start->fd : root_place.directory;
    while (steps > 0 && fd >= 0)
        fd = hold(way[--steps], fd);
    return fd;
}

/* A directory is its own place, which it keeps wherever it is moved. */
static int find_place(struct node *node, struct place *place)
{
    if (node == &root) {
        *place = root_place;
        return 0;
    }
    bool is_directory = S_ISDIR(node->type);
    *place =
        (struct place){node_directory(is_directory ? node : node->parent), is_directory ? "." : node->name};
    return MIN(place->directory, 0);
}

int node_locate(struct node *node, struct place *place, struct statx *status)
{
    int result = find_place(node, place);
    return result < 0 ? result : verify(node, *place, status);
}

int node_open(struct node *node, int flags, struct statx *status)
{
    if (!S_ISREG(node->type) && !S_ISDIR(node->type))
        return -EPERM;
    struct place place;
    int result = find_place(node, &place);
    return result < 0 ? result : open_at(node, place, flags, status);
}
