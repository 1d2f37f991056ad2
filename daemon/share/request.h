/* One request of a zone's kernel, and the handlers for it. */
#pragma once

#include "daemon/share/nodes.h"
#include "idm/share-ring.h"

/* Newer than Debian 12's headers. */
#ifndef FUSE_DIRECT_IO_ALLOW_MMAP
#define FUSE_DIRECT_IO_ALLOW_MMAP (1ULL << 36)
#endif
#ifndef FUSE_ALLOW_IDMAP
#define FUSE_ALLOW_IDMAP (1ULL << 40)
#endif

enum {
    CACHE_SECONDS = 1,
    NO_ANSWER = INT32_MIN, /* as a handler's result: there is none, or it will be late */
};

/* All but `untrusted_data` and `out` is the server's own copy. Those two overlap, and the zone may change
 * them at any time: nothing may be read from them twice, or read back. */
struct request {
    struct fuse_in_header header;
    union {
        struct fuse_init_in init;
        struct fuse_forget_in forget;
        struct fuse_batch_forget_in batch_forget;
        struct fuse_interrupt_in interrupt;
        struct fuse_setattr_in setattr;
        struct fuse_mknod_in mknod;
        struct fuse_mkdir_in mkdir;
        struct fuse_create_in create;
        struct fuse_rename2_in rename;
        struct fuse_link_in link;
        struct fuse_open_in open;
        struct fuse_release_in release;
        struct fuse_flush_in flush;
        struct fuse_read_in read;
        struct fuse_write_in write;
        struct fuse_fsync_in fsync;
        struct fuse_fallocate_in fallocate;
        struct fuse_lseek_in lseek;
        struct fuse_lk_in lock;
        struct fuse_setxattr_in setxattr;
        struct fuse_getxattr_in getxattr;
        uint64_t handle_number; /* the first field of all that name a handle */
    } in;
    const char *name, *second; /* checked as the operation's table entry says */
    struct node *node;
    struct handle *handle;
    const uint8_t *untrusted_data; /* what follows them */
    size_t data_size;
    void *out; /* has room for SHARE_DATA_MAX bytes */
    uint64_t stale_node;
};

/* Answers the request in `slot`, in place. Fails if no kernel would have sent it. */
int request_serve(uint8_t *slot, struct share_answer *answer, struct err *e);

/* A handler's result, as the size of an answer. */
#define reply(request, value) (memcpy((request)->out, &(value), sizeof(value)), (int)sizeof(value))

/* names.c */
int serve_lookup(struct request *r);
int serve_forget(struct request *r);
int serve_batch_forget(struct request *r);
int serve_readlink(struct request *r);
int serve_symlink(struct request *r);
int serve_mknod(struct request *r);
int serve_mkdir(struct request *r);
int serve_create(struct request *r);
int serve_link(struct request *r);
int serve_remove(struct request *r);
int serve_rename(struct request *r);
int entry_look_up(struct node *parent, struct place place, struct fuse_entry_out *entry);

/* attributes.c */
int serve_getattr(struct request *r);
int serve_setattr(struct request *r);
int serve_statfs(struct request *r);
struct fuse_attr attributes_report(struct node *node, const struct statx *status);
/* For a file being opened: whether nothing has changed since it last was. */
bool attributes_allow_keeping(struct node *node, const struct statx *status);
/* Whether what the zone has cached of a file may be out of date. If so, the next report will make it see. */
bool attributes_check_stale(struct node *node, const struct statx *status);

/* xattrs.c */
int serve_getxattr(struct request *r);
int serve_setxattr(struct request *r);
int serve_listxattr(struct request *r);
int serve_removexattr(struct request *r);

/* files.c */
int serve_open(struct request *r);
int serve_release(struct request *r);
int serve_read(struct request *r);
int serve_write(struct request *r);
int serve_fallocate(struct request *r);
int serve_lseek(struct request *r);

/* listing.c */
int serve_readdir(struct request *r);

/* syncs.c */
int serve_fsync(struct request *r);

/* locks.c */
int serve_getlk(struct request *r);
int serve_setlk(struct request *r);
int serve_flush(struct request *r);
int serve_interrupt(struct request *r);
