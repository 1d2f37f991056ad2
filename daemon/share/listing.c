#include <dirent.h>

#include "daemon/share/files.h"

enum { LISTING_MAX = 32 * 1024 };

static bool is_dots(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

/* Returns the record's size, or 0 if it does not fit. */
static size_t put_record(const struct request *r, const struct statx *directory, const struct dirent64 *found,
                         uint8_t *out, size_t room)
{
    struct fuse_direntplus record = {
        .dirent = {.ino = inode_number(directory->stx_dev_major, directory->stx_dev_minor, found->d_ino),
                   .off = (uint64_t)found->d_off,
                   .namelen = (uint32_t)strlen(found->d_name),
                   .type = found->d_type},
    };
    bool is_plus = r->header.opcode == FUSE_READDIRPLUS;
    size_t head = is_plus ? FUSE_NAME_OFFSET_DIRENTPLUS : FUSE_NAME_OFFSET;
    size_t size = FUSE_DIRENT_ALIGN(head + record.dirent.namelen);
    if (size > room)
        return 0;
    /* An entry left empty makes the zone look the name up if it cares. */
    if (is_plus && !is_dots(found->d_name))
        entry_look_up(r->node, (struct place){r->handle->fd, found->d_name}, &record.entry_out);
    memset(out, 0, size);
    memcpy(out, is_plus ? (void *)&record : &record.dirent, head);
    memcpy(out + head, found->d_name, record.dirent.namelen);
    return size;
}

int serve_readdir(struct request *r)
{
    struct handle *handle = r->handle;
    const struct fuse_read_in *in = &r->in.read;
    if (!S_ISDIR(r->node->type))
        return -ENOTDIR;
    if ((in->offset != handle->position || !in->offset) && lseek(handle->fd, (off_t)in->offset, SEEK_SET) < 0)
        return -errno;
    handle->position = in->offset;

    static _Alignas(struct dirent64) uint8_t listing[LISTING_MAX];
    size_t room = MIN(in->size, sizeof listing), used = 0;
    int size = or_errno(getdents64(handle->fd, listing, room));
    if (size <= 0)
        return size;
    /* Unknown, unless all that was read is passed on. */
    handle->position = UINT64_MAX;
    struct statx directory;
    int result = place_status((struct place){handle->fd, ""}, &directory);
    if (result < 0)
        return result;
    const struct dirent64 *found = NULL;
    for (int at = 0; at < size; at += found->d_reclen) {
        found = (const void *)(listing + at);
        size_t put = put_record(r, &directory, found, (uint8_t *)r->out + used, room - used);
        if (!put)
            return (int)used;
        used += put;
    }
    handle->position = (uint64_t)found->d_off;
    return (int)used;
}
