/* Only `user.` attributes are served: the others mean something to the node's kernel. */
#include <linux/limits.h>
#include <sys/xattr.h>

#include "daemon/share/files.h"

/* Asked for no bytes, the zone wants to know how many there are. */
static int reply_with_size(struct request *r, int size)
{
    struct fuse_getxattr_out out = {.size = (uint32_t)size};
    return size < 0 || r->in.getxattr.size ? size : reply(r, out);
}

static bool can_have_any(const struct node *node)
{
    return S_ISREG(node->type) || S_ISDIR(node->type);
}

int serve_getxattr(struct request *r)
{
    if (!share_serves_xattr(r->name) || !can_have_any(r->node))
        return -ENODATA;
    scoped_fd int fd = handle_copy_or_open(r->node, O_RDONLY);
    size_t room = MIN(r->in.getxattr.size, XATTR_SIZE_MAX);
    return fd < 0 ? fd : reply_with_size(r, or_errno(fgetxattr(fd, r->name, r->out, room)));
}

int serve_listxattr(struct request *r)
{
    if (!can_have_any(r->node))
        return reply_with_size(r, 0);
    static char names[XATTR_LIST_MAX + 1];
    scoped_fd int fd = handle_copy_or_open(r->node, O_RDONLY);
    int size = fd < 0 ? fd : or_errno(flistxattr(fd, names, XATTR_LIST_MAX));
    if (size < 0)
        return size;
    size_t kept = 0;
    for (const char *name = names; name < names + size; name += strlen(name) + 1)
        if (share_serves_xattr(name)) {
            memcpy((char *)r->out + kept, name, strlen(name) + 1);
            kept += strlen(name) + 1;
        }
    return r->in.getxattr.size && kept > r->in.getxattr.size ? -ERANGE : reply_with_size(r, (int)kept);
}

int serve_setxattr(struct request *r)
{
    const struct fuse_setxattr_in *in = &r->in.setxattr;
    if (in->size > r->data_size)
        return -EINVAL;
    scoped_fd int fd = share_serves_xattr(r->name) ? handle_copy_or_open(r->node, O_RDONLY) : -EOPNOTSUPP;
    return fd < 0 ? fd : or_errno(fsetxattr(fd, r->name, r->untrusted_data, in->size, (int)in->flags));
}

int serve_removexattr(struct request *r)
{
    scoped_fd int fd = share_serves_xattr(r->name) ? handle_copy_or_open(r->node, O_RDONLY) : -EOPNOTSUPP;
    return fd < 0 ? fd : or_errno(fremovexattr(fd, r->name));
}
