#include "daemon/image/helper/layer.h"

#include <limits.h>
#include <sqfs/xattr.h>
#include <sqfs/xattr_writer.h>

#include "daemon/image/helper/helper.h"
#include "daemon/image/helper/stream.h"
#include "lib/file.h"
#include "lib/text.h"
#include "lib/units.h"

enum {
    ACL_HEADER_SIZE = 4,
    ACL_ENTRY_SIZE = 8,
    ACL_MODE_ENTRIES = 3,
    MAJOR_MAX = 0xfff,
    MINOR_MAX = 0xfffff,
};

struct reading {
    struct layers *layers;
    struct stream stream;
    EVP_MD_CTX *hasher;
    const char *digest;
    uint64_t blob_size;
};

static int check_room(const struct layers *layers, uint64_t size, struct err *e)
{
    if (size <= layers->max_size - layers->expanded)
        return 0;
    return err_set(e, EFBIG, "the image expands past the limit of %s (images.max_size)",
                   size_format(layers->max_size).text);
}

static int count_expansion(struct layers *layers, uint64_t size, struct err *e)
{
    if (check_room(layers, size, e) < 0)
        return -1;
    layers->expanded += size;
    return 0;
}

static int observe_block(void *context, const void *block, size_t size, struct err *e)
{
    struct reading *reading = context;
    EVP_DigestUpdate(reading->hasher, block, size);
    uint64_t done = MAX(stream_consumed(&reading->stream), 1);
    if (done < reading->blob_size)
        report_progress(reading->digest, "Unpacking", done, reading->blob_size);
    return count_expansion(reading->layers, size, e);
}

static int refuse_acl(struct err *e)
{
    return err_set(e, ENOTSUP, "it has a POSIX ACL, which a zone's disk cannot keep");
}

/* Returns 1 for an attribute to keep, and 0 for one that is dropped. */
static int judge_xattr(const char *name, size_t size, struct err *e)
{
    if (text_equal(name, "system.posix_acl_access"))
        return size <= ACL_HEADER_SIZE + ACL_MODE_ENTRIES * ACL_ENTRY_SIZE ? 0 : refuse_acl(e);
    if (text_equal(name, "system.posix_acl_default"))
        return size <= ACL_HEADER_SIZE ? 0 : refuse_acl(e);
    /* These would steer the overlay that a zone mounts over the disk. */
    if (text_after(name, "trusted.overlay."))
        return 0;
    /* Linux's own disks have no place for these either, and containerd passes over them. */
    if (sqfs_get_xattr_prefix_id(name) < 0)
        return 0;
    if (strlen(name) > XATTR_NAME_MAX || size > XATTR_SIZE_MAX)
        return err_set(e, ENOTSUP, "it has the extended attribute %.100s, which a zone's disk cannot keep",
                       name);
    return 1;
}

static int read_xattrs(struct layers *layers, struct archive_entry *entry, uint32_t *index, struct err *e)
{
    struct disk *disk = layers->disk;
    *index = NO_INDEX;
    if (archive_entry_xattr_reset(entry) == 0)
        return 0;
    if (disk_check(disk, sqfs_xattr_writer_begin(disk->xattrs, 0), e) < 0)
        return -1;
    const char *name = NULL;
    const void *value = NULL;
    for (size_t size = 0; archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK;) {
        int keep = judge_xattr(name, size, e);
        if (keep < 0 ||
            (keep && disk_check(disk, sqfs_xattr_writer_add(disk->xattrs, name, value, size), e) < 0))
            return -1;
        layers->tree->bytes += strlen(name) + 2 * size; /* the writer holds values in hexadecimal */
    }
    return disk_check(disk, disk_end_xattrs(disk, index), e);
}

static int read_attributes(struct layers *layers, struct archive_entry *entry, struct attributes *attributes,
                           struct err *e)
{
    uint64_t uid = archive_entry_uid(entry), gid = archive_entry_gid(entry);
    if (uid >= UINT32_MAX || gid >= UINT32_MAX)
        return err_set(e, EINVAL, "its owner or group is out of range");
    int64_t mtime = archive_entry_mtime(entry);
    *attributes = (struct attributes){
        .mode = archive_entry_mode(entry), .uid = uid, .gid = gid, .mtime = MIN(MAX(mtime, 0), UINT32_MAX)};
    return read_xattrs(layers, entry, &attributes->xattrs, e);
}

static int take_content(void *context, const void *block, uint64_t size, struct err *e)
{
    struct layers *layers = context;
    if (!block && count_expansion(layers, size, e) < 0)
        return -1;
    return disk_append(layers->disk, block, size, e);
}

static int read_content(struct reading *reading, struct archive_entry *entry, struct inode *inode,
                        struct err *e)
{
    struct layers *layers = reading->layers;
    uint64_t size = archive_entry_size(entry);
    /* Part of the content may have been counted already, so this only refuses what could never fit. */
    if (size > layers->max_size)
        return check_room(layers, size, e);
    inode->content = disk_begin_content(layers->disk, layers->tree, size);
    if (tar_read(&reading->stream, entry, take_content, layers, e) < 0)
        return -1;
    return disk_end_content(layers->disk, e);
}

static int read_target(struct tree *tree, struct archive_entry *entry, struct inode *inode, struct err *e)
{
    const char *target = archive_entry_symlink(entry) ?: "";
    size_t length = strlen(target);
    if (length == 0 || length >= PATH_MAX)
        return err_set(e, EINVAL, "the link's target is empty, or longer than %d bytes", PATH_MAX - 1);
    inode->target = memcpy(tree_allocate(tree, length + 1), target, length + 1);
    inode->attributes.mode = S_IFLNK | ACCESSPERMS;
    return 0;
}

static int read_device(struct archive_entry *entry, struct inode *inode, struct err *e)
{
    uint64_t major = archive_entry_rdevmajor(entry), minor = archive_entry_rdevminor(entry);
    if (major > MAJOR_MAX || minor > MINOR_MAX)
        return err_set(e, EINVAL, "its device number is out of range");
    if (S_ISCHR(inode->attributes.mode) && major == 0 && minor == 0)
        return err_set(e, ENOTSUP, "it is character device 0:0, which an overlay takes for a whiteout");
    inode->device = (minor & 0xff) | major << 8 | (minor >> 8) << 20;
    return 0;
}

static int read_inode(struct reading *reading, struct archive_entry *entry, struct inode *inode,
                      struct err *e)
{
    if (read_attributes(reading->layers, entry, &inode->attributes, e) < 0)
        return -1;
    switch (archive_entry_filetype(entry)) {
    case AE_IFREG:
        return read_content(reading, entry, inode, e);
    case AE_IFLNK:
        return read_target(reading->layers->tree, entry, inode, e);
    case AE_IFCHR:
    case AE_IFBLK:
        return read_device(entry, inode, e);
    case AE_IFDIR:
    case AE_IFIFO:
        return 0;
    default:
        return err_set(e, ENOTSUP, "it is of an unknown type");
    }
}

static int apply_entry(struct reading *reading, struct archive_entry *entry, struct err *e)
{
    struct tree *tree = reading->layers->tree;
    scoped_free char *path = path_clean(archive_entry_pathname(entry), e);
    int whiteout = path ? tree_whiteout(tree, path, e) : -1;
    if (whiteout != 0)
        return whiteout;
    const char *original = archive_entry_hardlink(entry);
    if (original) {
        scoped_free char *target = path_clean(original, e);
        return target ? tree_link(tree, path, target, e) : err_wrap(e, "hard link to %.200s", original);
    }
    struct inode inode = {0};
    return read_inode(reading, entry, &inode, e) < 0 ? -1 : tree_put(tree, path, &inode, e);
}

static int apply_entries(struct reading *reading, int fd, struct err *e)
{
    if (stream_open_fd(&reading->stream, fd, e) < 0)
        return -1;
    reading->stream.observe = observe_block;
    reading->stream.context = reading;
    tree_begin_layer(reading->layers->tree);
    struct archive_entry *entry = NULL;
    int more = 0;
    while ((more = tar_next(&reading->stream, &entry, e)) > 0)
        if (apply_entry(reading, entry, e) < 0)
            return err_wrap(e, "%.200s", archive_entry_pathname(entry));
    return more;
}

int layer_apply(struct layers *layers, const char *digest, const char *diff_id, struct err *e)
{
    scoped_fd int fd = open(digest_hex(digest), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return err_sys(e, "open layer %s", digest);
    scoped(hasher_free) EVP_MD_CTX *hasher = hasher_new();
    struct reading reading = {
        .layers = layers, .hasher = hasher, .digest = digest, .blob_size = blob_size(digest)};
    report_progress(digest, "Unpacking", 0, reading.blob_size);
    int result = apply_entries(&reading, fd, e);
    stream_close(&reading.stream);
    if (result == 0 && digest_expect(diff_id, hasher_finish(hasher).text, e) < 0)
        result = err_wrap(e, "diff_id");
    if (result < 0)
        return err_wrap(e, "layer %.12s", digest_hex(digest));
    report_progress(digest, "Unpacked", reading.blob_size, reading.blob_size);
    return 0;
}
