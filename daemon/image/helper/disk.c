/* The data half of the disk. libsquashfs's own block processor would add threads and hash every block. */
#include "daemon/image/helper/disk.h"

#include <sqfs/block.h>
#include <sqfs/error.h>
#include <sqfs/frag_table.h>
#include <sqfs/xattr_writer.h>
#include <string.h>

#include "lib/file.h"

enum { STORED_PLAIN = 1 << 24, XATTR_SETS_PER_BLOCK = 512 };

static int file_write_at(sqfs_file_t *file, sqfs_u64 offset, const void *data, size_t size)
{
    struct disk *disk = (struct disk *)file;
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(disk->fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (count < 0) {
            disk->io_error = errno;
            return SQFS_ERROR_IO;
        }
        done += count;
    }
    disk->size = MAX(disk->size, offset + size);
    return 0;
}

static sqfs_u64 file_get_size(const sqfs_file_t *file)
{
    return ((const struct disk *)file)->size;
}

int disk_check(const struct disk *disk, int result, struct err *e)
{
    if (result >= 0)
        return 0;
    if (disk->io_error)
        return err_code(e, disk->io_error, "write to the image store");
    return err_set(e, EIO, "write the image's disk: libsquashfs error %d", result);
}

static int compressor_new(sqfs_u16 flags, sqfs_compressor_t **compressor)
{
    sqfs_compressor_config_t config;
    return sqfs_compressor_config_init(&config, SQFS_COMP_LZ4, DISK_BLOCK_SIZE, flags)
               ?: sqfs_compressor_create(&config, compressor);
}

/* The library's LZ4 lets small tables grow, which unsquashfs takes for damage. */
static sqfs_s32 compress_block(sqfs_compressor_t *compressor, const sqfs_u8 *in, sqfs_u32 size, sqfs_u8 *out,
                               sqfs_u32 room)
{
    struct disk *disk = (struct disk *)((char *)compressor - offsetof(struct disk, compressor));
    sqfs_s32 packed = disk->lz4->do_block(disk->lz4, in, size, out, room);
    return packed < (sqfs_s32)size ? packed : 0;
}

int disk_end_xattrs(struct disk *disk, uint32_t *index)
{
    int result = sqfs_xattr_writer_end(disk->xattrs, index);
    if (result == 0 && *index != NO_INDEX)
        disk->xattr_sets = MAX(disk->xattr_sets, *index + 1);
    return result;
}

static int add_unused_xattr(struct disk *disk, uint32_t number)
{
    uint32_t index = 0;
    scoped_free char *value = xasprintf("%u", number);
    return sqfs_xattr_writer_begin(disk->xattrs, 0)
        ?: sqfs_xattr_writer_add(disk->xattrs, "user.unused", value, strlen(value))
        ?: disk_end_xattrs(disk, &index);
}

/* libsquashfs 1.2.0 writes past its table when the sets fill their last block exactly. The image may have
 * the very set that is added against that, hence the loop. */
int disk_flush_xattrs(struct disk *disk)
{
    int result = 0;
    for (uint32_t number = 1; result == 0 && disk->xattr_sets % XATTR_SETS_PER_BLOCK == 0; number++)
        result = add_unused_xattr(disk, number);
    return result ?: sqfs_xattr_writer_flush(disk->xattrs, &disk->file, &disk->super, &disk->compressor);
}

struct disk *disk_create(const char *path, struct err *e)
{
    scoped(disk_free) struct disk *disk = xcalloc(1, sizeof *disk);
    disk->file = (sqfs_file_t){.write_at = file_write_at, .get_size = file_get_size};
    disk->compressor.do_block = compress_block;
    disk->fragments = sqfs_frag_table_create(0);
    disk->xattrs = sqfs_xattr_writer_create(0);
    if (!disk->fragments || !disk->xattrs)
        abort();
    if ((disk->fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0) {
        err_record_errno(e, errno, "write to the image store");
        return NULL;
    }
    /* On a SquashFS with no attributes at all, listxattr fails instead of listing none. */
    int result = compressor_new(0, &disk->lz4) ?: add_unused_xattr(disk, 1)
                     ?: sqfs_super_init(&disk->super, DISK_BLOCK_SIZE, 0, SQFS_COMP_LZ4)
                     ?: sqfs_super_write(&disk->super, &disk->file)
                     ?: disk->lz4->write_options(disk->lz4, &disk->file);
    disk->super.flags |= SQFS_FLAG_COMPRESSOR_OPTIONS;
    return disk_check(disk, result, e) < 0 ? NULL : pointer_take(disk);
}

void disk_free(struct disk **variable)
{
    scoped_free struct disk *disk = pointer_take(*variable);
    if (!disk)
        return;
    fd_close(&disk->fd);
    sqfs_destroy(disk->lz4);
    sqfs_destroy(disk->fragments);
    sqfs_destroy(disk->xattrs);
}

/* Empties the buffer onto the end of the disk. `stored` is its size there, in SquashFS's notation. */
static int write_buffer(struct disk *disk, struct disk_buffer *buffer, uint32_t *stored, struct err *e)
{
    size_t size = buffer->used;
    buffer->used = 0;
    sqfs_s32 packed = compress_block(&disk->compressor, buffer->data, size, disk->packed, DISK_BLOCK_SIZE);
    *stored = packed > 0 ? (uint32_t)packed : size | STORED_PLAIN;
    const uint8_t *data = packed > 0 ? disk->packed : buffer->data;
    return disk_check(disk, file_write_at(&disk->file, disk->size, data, SQFS_ON_DISK_BLOCK_SIZE(*stored)),
                      e);
}

static int flush_block(struct disk *disk, struct err *e)
{
    struct disk_buffer *block = &disk->block;
    uint32_t *stored = &disk->content->block_sizes[disk->block_count++];
    if (block->data[0] || memcmp(block->data, block->data + 1, block->used - 1) != 0)
        return write_buffer(disk, block, stored, e);
    disk->content->sparse += block->used;
    block->used = 0;
    return 0;
}

int disk_flush_fragment(struct disk *disk, struct err *e)
{
    uint64_t start = disk->size;
    uint32_t stored = 0;
    if (disk->fragment.used == 0)
        return 0;
    if (write_buffer(disk, &disk->fragment, &stored, e) < 0)
        return -1;
    return disk_check(disk, sqfs_frag_table_append(disk->fragments, start, stored, NULL), e);
}

/* Small files share blocks, called fragments. A larger one ends in a short block of its own. */
size_t content_block_count(const struct content *content)
{
    return content->size < DISK_BLOCK_SIZE ? 0 : howmany(content->size, DISK_BLOCK_SIZE);
}

struct content *disk_begin_content(struct disk *disk, struct tree *tree, uint64_t size)
{
    struct content content = {.size = size, .start = disk->size, .fragment = NO_INDEX};
    disk->content = tree_allocate(tree, sizeof content + content_block_count(&content) * sizeof(uint32_t));
    *disk->content = content;
    disk->block_count = 0;
    return disk->content;
}

int disk_append(void *context, const void *data, uint64_t size, struct err *e)
{
    struct disk *disk = context;
    struct disk_buffer *block = &disk->block;
    for (uint64_t done = 0; done < size;) {
        size_t count = MIN(size - done, DISK_BLOCK_SIZE - block->used);
        done += count;
        if (!data && count == DISK_BLOCK_SIZE) {
            disk->content->sparse += count;
            disk->block_count++;
            continue;
        }
        if (data)
            memcpy(block->data + block->used, (const uint8_t *)data + done - count, count);
        else
            memset(block->data + block->used, 0, count);
        block->used += count;
        if (block->used == DISK_BLOCK_SIZE && flush_block(disk, e) < 0)
            return -1;
    }
    return 0;
}

int disk_end_content(struct disk *disk, struct err *e)
{
    struct disk_buffer *block = &disk->block, *fragment = &disk->fragment;
    if (block->used == 0)
        return 0;
    if (content_block_count(disk->content))
        return flush_block(disk, e);
    if (fragment->used + block->used > DISK_BLOCK_SIZE && disk_flush_fragment(disk, e) < 0)
        return -1;
    disk->content->fragment = sqfs_frag_table_get_size(disk->fragments);
    disk->content->fragment_offset = fragment->used;
    memcpy(fragment->data + fragment->used, block->data, block->used);
    fragment->used += block->used;
    block->used = 0;
    return 0;
}

/* Leaves the block in disk->block. */
static int read_block(struct disk *disk, uint64_t start, uint32_t stored, struct err *e)
{
    size_t size = SQFS_ON_DISK_BLOCK_SIZE(stored);
    bool is_packed = size && SQFS_IS_BLOCK_COMPRESSED(stored);
    if (size == 0)
        memset(disk->block.data, 0, DISK_BLOCK_SIZE);
    if (pread(disk->fd, is_packed ? disk->packed : disk->block.data, size, (off_t)start) != (ssize_t)size)
        return err_sys(e, "read the image's disk");
    if (!is_packed)
        return 0;
    sqfs_compressor_t *expander = NULL;
    int result = compressor_new(SQFS_COMP_FLAG_UNCOMPRESS, &expander)
                     ?: expander->do_block(expander, disk->packed, size, disk->block.data, DISK_BLOCK_SIZE);
    sqfs_destroy(expander);
    return disk_check(disk, result, e);
}

static int copy_block(struct disk *disk, size_t offset, size_t size, int fd, struct err *e)
{
    return write_all(fd, disk->block.data + offset, size) < 0 ? err_sys(e, "write to the image store") : 0;
}

int disk_extract(struct disk *disk, const struct content *content, int fd, struct err *e)
{
    if (content->fragment != NO_INDEX) {
        sqfs_fragment_t fragment;
        if (disk_check(disk, sqfs_frag_table_lookup(disk->fragments, content->fragment, &fragment), e) < 0 ||
            read_block(disk, fragment.start_offset, fragment.size, e) < 0)
            return -1;
        return copy_block(disk, content->fragment_offset, content->size, fd, e);
    }
    uint64_t start = content->start;
    for (size_t i = 0; i < content_block_count(content); i++) {
        if (read_block(disk, start, content->block_sizes[i], e) < 0 ||
            copy_block(disk, 0, MIN(DISK_BLOCK_SIZE, content->size - i * DISK_BLOCK_SIZE), fd, e) < 0)
            return -1;
        start += SQFS_ON_DISK_BLOCK_SIZE(content->block_sizes[i]);
    }
    return 0;
}
