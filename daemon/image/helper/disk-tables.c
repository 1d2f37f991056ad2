/* The metadata half of the disk: inodes, directories and the tables behind them. */
#include <sqfs/dir_writer.h>
#include <sqfs/frag_table.h>
#include <sqfs/id_table.h>
#include <sqfs/inode.h>
#include <sqfs/meta_writer.h>
#include <string.h>

#include "daemon/image/helper/disk.h"

struct tables {
    struct disk *disk;
    sqfs_meta_writer_t *inodes, *listings;
    sqfs_dir_writer_t *directory;
    sqfs_id_table_t *ids;
};

static void tables_free(struct tables *tables)
{
    sqfs_destroy(tables->directory);
    sqfs_destroy(tables->listings);
    sqfs_destroy(tables->inodes);
    sqfs_destroy(tables->ids);
}

static void number_inodes(const struct dentry *dentry, uint32_t *count)
{
    struct inode *inode = dentry->inode;
    if (inode->links++ == 0)
        inode->number = ++*count;
    if (!S_ISDIR(inode->attributes.mode))
        return;
    inode->links++;
    scoped_free struct dentry **children = tree_list(dentry);
    for (struct dentry **child = children; *child; child++) {
        number_inodes(*child, count);
        inode->links += S_ISDIR((*child)->inode->attributes.mode);
    }
}

static sqfs_inode_generic_t *record_new(int type, const void *payload, size_t size)
{
    sqfs_inode_generic_t *record = xcalloc(1, sizeof *record + size);
    record->base.type = type;
    record->payload_bytes_available = record->payload_bytes_used = size;
    memcpy(record->extra, payload, size);
    return record;
}

/* Only the extended forms have room for attributes, link counts and large sizes; LZ4 absorbs the rest. */
static sqfs_inode_generic_t *leaf_record(const struct inode *inode)
{
    uint32_t mode = inode->attributes.mode, xattrs = inode->attributes.xattrs;
    sqfs_inode_generic_t *record = NULL;
    if (S_ISREG(mode)) {
        const struct content *content = inode->content;
        record = record_new(SQFS_INODE_EXT_FILE, content->block_sizes,
                            content_block_count(content) * sizeof(uint32_t));
        record->data.file_ext = (sqfs_inode_file_ext_t){.blocks_start = content->start,
                                                        .file_size = content->size,
                                                        .sparse = content->sparse,
                                                        .nlink = inode->links,
                                                        .fragment_idx = content->fragment,
                                                        .fragment_offset = content->fragment_offset,
                                                        .xattr_idx = xattrs};
    } else if (S_ISLNK(mode)) {
        record = record_new(SQFS_INODE_EXT_SLINK, inode->target, strlen(inode->target));
        record->data.slink_ext = (sqfs_inode_slink_ext_t){inode->links, strlen(inode->target), xattrs};
    } else if (S_ISFIFO(mode)) {
        record = record_new(SQFS_INODE_EXT_FIFO, "", 0);
        record->data.ipc_ext = (sqfs_inode_ipc_ext_t){inode->links, xattrs};
    } else {
        record = record_new(S_ISBLK(mode) ? SQFS_INODE_EXT_BDEV : SQFS_INODE_EXT_CDEV, "", 0);
        record->data.dev_ext = (sqfs_inode_dev_ext_t){inode->links, inode->device, xattrs};
    }
    return record;
}

static int write_record(struct tables *tables, struct inode *inode, sqfs_inode_generic_t *record,
                        struct err *e)
{
    const struct attributes *attributes = &inode->attributes;
    record->base.mode = attributes->mode;
    record->base.mod_time = attributes->mtime;
    record->base.inode_number = inode->number;
    if (sqfs_id_table_id_to_index(tables->ids, attributes->uid, &record->base.uid_idx) < 0 ||
        sqfs_id_table_id_to_index(tables->ids, attributes->gid, &record->base.gid_idx) < 0 ||
        MAX(record->base.uid_idx, record->base.gid_idx) == UINT16_MAX)
        return err_set(e, EFBIG, "the image has more than the limit of %d owners and groups", UINT16_MAX);
    sqfs_u64 block = 0;
    sqfs_u32 offset = 0;
    sqfs_meta_writer_get_position(tables->inodes, &block, &offset);
    inode->position = block << 16 | offset;
    inode->written = true;
    return disk_check(tables->disk, sqfs_meta_writer_write_inode(tables->inodes, record), e);
}

static int write_listing(struct tables *tables, struct dentry **children)
{
    int result = sqfs_dir_writer_begin(tables->directory, 0);
    for (; result == 0 && *children; children++) {
        const struct inode *inode = (*children)->inode;
        result = sqfs_dir_writer_add_entry(tables->directory, (*children)->name, inode->number,
                                           inode->position, inode->attributes.mode);
    }
    return result ?: sqfs_dir_writer_end(tables->directory);
}

/* Children first, since a listing says where their inodes are. */
static int write_inode(struct tables *tables, const struct dentry *dentry, uint32_t parent, struct err *e)
{
    struct inode *inode = dentry->inode;
    if (inode->written)
        return 0;
    if (!S_ISDIR(inode->attributes.mode)) {
        scoped_free sqfs_inode_generic_t *record = leaf_record(inode);
        return write_record(tables, inode, record, e);
    }
    scoped_free struct dentry **children = tree_list(dentry);
    for (struct dentry **child = children; *child; child++)
        if (write_inode(tables, *child, inode->number, e) < 0)
            return -1;
    if (disk_check(tables->disk, write_listing(tables, children), e) < 0)
        return -1;
    scoped_free sqfs_inode_generic_t *record =
        sqfs_dir_writer_create_inode(tables->directory, 0, inode->attributes.xattrs, parent);
    if (!record)
        abort();
    if (record->base.type == SQFS_INODE_DIR)
        record->data.dir.nlink = inode->links;
    else
        record->data.dir_ext.nlink = inode->links;
    return write_record(tables, inode, record, e);
}

static int write_remaining_tables(struct tables *tables)
{
    struct disk *disk = tables->disk;
    int result = sqfs_meta_writer_flush(tables->inodes) ?: sqfs_meta_writer_flush(tables->listings);
    disk->super.directory_table_start = disk->size;
    return result
               ?: sqfs_meta_write_write_to_file(tables->listings)
               ?: sqfs_frag_table_write(disk->fragments, &disk->file, &disk->super, &disk->compressor)
               ?: sqfs_id_table_write(tables->ids, &disk->file, &disk->super, &disk->compressor)
               ?: disk_flush_xattrs(disk);
}

int disk_finish(struct disk *disk, struct tree *tree, struct err *e)
{
    if (disk_flush_fragment(disk, e) < 0)
        return -1;
    scoped(tables_free) struct tables tables = {
        .disk = disk,
        .inodes = sqfs_meta_writer_create(&disk->file, &disk->compressor, 0),
        .listings = sqfs_meta_writer_create(&disk->file, &disk->compressor, SQFS_META_WRITER_KEEP_IN_MEMORY),
        .ids = sqfs_id_table_create(0),
    };
    if (!tables.inodes || !tables.listings || !tables.ids ||
        !(tables.directory = sqfs_dir_writer_create(tables.listings, 0)))
        abort();
    number_inodes(tree->root, &disk->super.inode_count);
    disk->super.inode_table_start = disk->size;
    if (write_inode(&tables, tree->root, disk->super.inode_count + 1, e) < 0 ||
        disk_check(disk, write_remaining_tables(&tables), e) < 0)
        return -1;
    disk->super.root_inode_ref = tree->root->inode->position;
    disk->super.bytes_used = disk->size;
    static const uint8_t padding[SQFS_DEVBLK_SIZE];
    int result = sqfs_super_write(&disk->super, &disk->file)
                     ?: disk->file.write_at(&disk->file, disk->size, padding, -disk->size % sizeof padding);
    return disk_check(disk, result, e);
}
