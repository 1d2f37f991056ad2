#include "daemon/share/request.h"

#include <limits.h>

#include "daemon/share/confine.h"
#include "daemon/share/files.h"

enum { OLDEST_MINOR_VERSION = 33, BACKGROUND_REQUESTS = 64 };

/* Without FUSE_DONT_MASK the zone applies the umask; without FUSE_WRITEBACK_CACHE it holds back no write. */
#define FEATURES \
    (FUSE_ASYNC_READ | FUSE_ASYNC_DIO | FUSE_BIG_WRITES | FUSE_MAX_PAGES | FUSE_ATOMIC_O_TRUNC | \
     FUSE_POSIX_LOCKS | FUSE_FLOCK_LOCKS | FUSE_AUTO_INVAL_DATA | FUSE_DO_READDIRPLUS | \
     FUSE_READDIRPLUS_AUTO | FUSE_PARALLEL_DIROPS | FUSE_CACHE_SYMLINKS | FUSE_HANDLE_KILLPRIV_V2 | \
     FUSE_INIT_EXT | FUSE_DIRECT_IO_ALLOW_MMAP | FUSE_ALLOW_IDMAP)

static int serve_init(struct request *r)
{
    const struct fuse_init_in *in = &r->in.init;
    if (in->major != FUSE_KERNEL_VERSION || in->minor < OLDEST_MINOR_VERSION)
        return -EPROTO;
    uint32_t more_flags = 0;
    if (in->flags & FUSE_INIT_EXT && r->data_size >= sizeof more_flags)
        memcpy(&more_flags, r->untrusted_data, sizeof more_flags);
    uint64_t features = (in->flags | (uint64_t)more_flags << 32) & FEATURES;
    files_set_uncached_mappable(features & FUSE_DIRECT_IO_ALLOW_MMAP);
    struct fuse_init_out out = {
        .major = FUSE_KERNEL_VERSION,
        .minor = FUSE_KERNEL_MINOR_VERSION,
        .max_readahead = in->max_readahead,
        .flags = (uint32_t)features,
        .flags2 = features >> 32,
        .max_background = BACKGROUND_REQUESTS,
        .congestion_threshold = BACKGROUND_REQUESTS,
        .max_write = SHARE_DATA_MAX,
        .max_pages = SHARE_DATA_MAX / SHARE_PAGE_SIZE + 1, /* a buffer need not start on a page */
        .time_gran = 1,
    };
    return reply(r, out);
}

enum text { NO_TEXT, FILE_NAME, ANY_TEXT };
enum subject { NOTHING, NODE, HANDLE };

#define IN(name) sizeof(struct fuse_##name##_in)

static const struct operation {
    int (*serve)(struct request *r);
    enum subject subject;
    size_t size; /* of its fixed arguments */
    enum text name, second;
} operations[] = {
    [FUSE_INIT] = {serve_init, NOTHING, offsetof(struct fuse_init_in, flags2), NO_TEXT, NO_TEXT},
    [FUSE_FORGET] = {serve_forget, NOTHING, IN(forget), NO_TEXT, NO_TEXT},
    [FUSE_BATCH_FORGET] = {serve_batch_forget, NOTHING, IN(batch_forget), NO_TEXT, NO_TEXT},
    [FUSE_INTERRUPT] = {serve_interrupt, NOTHING, IN(interrupt), NO_TEXT, NO_TEXT},
    [FUSE_RELEASE] = {serve_release, NOTHING, IN(release), NO_TEXT, NO_TEXT},
    [FUSE_RELEASEDIR] = {serve_release, NOTHING, IN(release), NO_TEXT, NO_TEXT},
    [FUSE_LOOKUP] = {serve_lookup, NODE, 0, FILE_NAME, NO_TEXT},
    [FUSE_READLINK] = {serve_readlink, NODE, 0, NO_TEXT, NO_TEXT},
    [FUSE_SYMLINK] = {serve_symlink, NODE, 0, FILE_NAME, ANY_TEXT},
    [FUSE_MKNOD] = {serve_mknod, NODE, IN(mknod), FILE_NAME, NO_TEXT},
    [FUSE_MKDIR] = {serve_mkdir, NODE, IN(mkdir), FILE_NAME, NO_TEXT},
    [FUSE_CREATE] = {serve_create, NODE, IN(create), FILE_NAME, NO_TEXT},
    [FUSE_LINK] = {serve_link, NODE, IN(link), FILE_NAME, NO_TEXT},
    [FUSE_UNLINK] = {serve_remove, NODE, 0, FILE_NAME, NO_TEXT},
    [FUSE_RMDIR] = {serve_remove, NODE, 0, FILE_NAME, NO_TEXT},
    [FUSE_RENAME] = {serve_rename, NODE, IN(rename), FILE_NAME, FILE_NAME},
    [FUSE_RENAME2] = {serve_rename, NODE, IN(rename2), FILE_NAME, FILE_NAME},
    [FUSE_GETATTR] = {serve_getattr, NODE, IN(getattr), NO_TEXT, NO_TEXT},
    [FUSE_SETATTR] = {serve_setattr, NODE, IN(setattr), NO_TEXT, NO_TEXT},
    [FUSE_STATFS] = {serve_statfs, NODE, 0, NO_TEXT, NO_TEXT},
    [FUSE_GETXATTR] = {serve_getxattr, NODE, IN(getxattr), ANY_TEXT, NO_TEXT},
    [FUSE_SETXATTR] = {serve_setxattr, NODE, FUSE_COMPAT_SETXATTR_IN_SIZE, ANY_TEXT, NO_TEXT},
    [FUSE_LISTXATTR] = {serve_listxattr, NODE, IN(getxattr), NO_TEXT, NO_TEXT},
    [FUSE_REMOVEXATTR] = {serve_removexattr, NODE, 0, ANY_TEXT, NO_TEXT},
    [FUSE_OPEN] = {serve_open, NODE, IN(open), NO_TEXT, NO_TEXT},
    [FUSE_OPENDIR] = {serve_open, NODE, IN(open), NO_TEXT, NO_TEXT},
    [FUSE_READ] = {serve_read, HANDLE, IN(read), NO_TEXT, NO_TEXT},
    [FUSE_WRITE] = {serve_write, HANDLE, IN(write), NO_TEXT, NO_TEXT},
    [FUSE_FALLOCATE] = {serve_fallocate, HANDLE, IN(fallocate), NO_TEXT, NO_TEXT},
    [FUSE_LSEEK] = {serve_lseek, HANDLE, IN(lseek), NO_TEXT, NO_TEXT},
    [FUSE_READDIR] = {serve_readdir, HANDLE, IN(read), NO_TEXT, NO_TEXT},
    [FUSE_READDIRPLUS] = {serve_readdir, HANDLE, IN(read), NO_TEXT, NO_TEXT},
    [FUSE_FSYNC] = {serve_fsync, HANDLE, IN(fsync), NO_TEXT, NO_TEXT},
    [FUSE_FSYNCDIR] = {serve_fsync, HANDLE, IN(fsync), NO_TEXT, NO_TEXT},
    [FUSE_FLUSH] = {serve_flush, HANDLE, IN(flush), NO_TEXT, NO_TEXT},
    [FUSE_GETLK] = {serve_getlk, HANDLE, IN(lk), NO_TEXT, NO_TEXT},
    [FUSE_SETLK] = {serve_setlk, HANDLE, IN(lk), NO_TEXT, NO_TEXT},
    [FUSE_SETLKW] = {serve_setlk, HANDLE, IN(lk), NO_TEXT, NO_TEXT},
};

static void skip(struct request *r, size_t size)
{
    r->untrusted_data += size;
    r->data_size -= size;
}

static bool take(struct request *r, void *copy, size_t size)
{
    if (size > r->data_size)
        return false;
    memcpy(copy, r->untrusted_data, size);
    /* The compiler must not fetch from the slot again in place of the copy. */
    atomic_signal_fence(memory_order_seq_cst);
    skip(r, size);
    return true;
}

static bool take_text(struct request *r, enum text kind, char copy[PATH_MAX], const char **text)
{
    if (kind == NO_TEXT)
        return true;
    size_t size = MIN(r->data_size, PATH_MAX);
    memcpy(copy, r->untrusted_data, size);
    atomic_signal_fence(memory_order_seq_cst);
    if (!memchr(copy, '\0', size))
        return false;
    skip(r, strlen(copy) + 1);
    *text = copy;
    return true;
}

static int check_text(enum text kind, const char *text)
{
    if (kind != FILE_NAME || !text)
        return 0;
    if (!*text || strchr(text, '/') || strcmp(text, ".") == 0 || strcmp(text, "..") == 0)
        return -EINVAL;
    return strlen(text) > NAME_MAX ? -ENAMETOOLONG : 0;
}

static int run(const struct operation *operation, struct request *r)
{
    int result;
    if ((result = check_text(operation->name, r->name)) < 0 ||
        (result = check_text(operation->second, r->second)) < 0)
        return result;
    if (operation->subject == NODE && !(r->node = node_find(r->header.nodeid)))
        return -ESTALE;
    if (operation->subject == HANDLE) {
        if (!(r->handle = handle_find(r->in.handle_number)))
            return -EBADF;
        r->node = r->handle->node;
    }
    result = operation->serve(r);
    act_as_user(0);
    act_as_group(0);
    nodes_end_request();
    return result;
}

int request_serve(uint8_t *slot, struct share_answer *answer, struct err *e)
{
    struct fuse_out_header out;
    struct request r = {.untrusted_data = slot, .data_size = SHARE_SLOT_SIZE, .out = slot + sizeof out};
    take(&r, &r.header, sizeof r.header);
    if (r.header.len < sizeof r.header || r.header.len > SHARE_SLOT_SIZE)
        return err_set(e, EPROTO, "a request claims to have %u bytes", r.header.len);
    r.data_size = r.header.len - sizeof r.header;

    int result = -ENOSYS;
    if (r.header.opcode < COUNT_OF(operations) && operations[r.header.opcode].serve) {
        const struct operation *operation = &operations[r.header.opcode];
        char name[PATH_MAX], second[PATH_MAX];
        if (!take(&r, &r.in, operation->size) || !take_text(&r, operation->name, name, &r.name) ||
            !take_text(&r, operation->second, second, &r.second))
            return err_set(e, EPROTO, "a request of type %u lacks an argument", r.header.opcode);
        result = run(operation, &r);
    }
    out = (struct fuse_out_header){sizeof out + MAX(result, 0), MIN(result, 0), r.header.unique};
    memcpy(slot, &out, sizeof out);
    *answer = (struct share_answer){r.stale_node, result == NO_ANSWER ? 0 : out.len};
    return 0;
}
