/* The modules that a zone's kernel needs before it can mount addons.squashfs, taken out of that file. */
#include <sqfs/data_reader.h>
#include <sqfs/dir_reader.h>
#include <sqfs/error.h>
#include <sqfs/inode.h>
#include <stdio.h>

#include "daemon/image/helper/kernel.h"
#include "daemon/image/helper/stream.h"
#include "lib/file.h"
#include "lib/text.h"
#include "lib/units.h"

#define MODULE_SIZE_MAX (64 * MIB)

enum { MODULES_MAX = 64, CPIO_HEADER_SIZE = 110, CPIO_ALIGNMENT = 4 };

/* ext4 asks for its checksum by name when it mounts, so modules.dep does not list that. */
static const char *const boot_modules[] = {
    "xen_blkfront", "xen_evtchn",     "xen_gntalloc", "lz4_decompress", "squashfs",
    "overlay",      "crc32c_generic", "ext4",         "xen_netfront",
};

struct addons {
    sqfs_file_t *file;
    sqfs_super_t super;
    sqfs_compressor_t *compressor;
    sqfs_dir_reader_t *directories;
    sqfs_data_reader_t *data;
};

/* "kernel/fs/a-b.ko.xz" holds the module a_b. */
static bool is_module(const char *path, const char *name)
{
    const char *file = basename(path);
    for (; *name; name++, file++)
        if (*name != (*file == '-' ? '_' : *file))
            return false;
    return text_after(file, ".ko");
}

static void add_once(const char **list, const char *path)
{
    for (size_t i = 0; i < MODULES_MAX; i++) {
        list[i] = list[i] ?: path;
        if (text_equal(list[i], path))
            return;
    }
}

/* A line lists all that the module needs, each before what that needs in turn. */
static void add_with_dependencies(const char **list, const char *path, char *needs)
{
    for (char *space; (space = strrchr(needs, ' ')); *space = '\0')
        if (space[1])
            add_once(list, space + 1);
    if (*needs)
        add_once(list, needs);
    add_once(list, path);
}

const char **modules_for_boot(char *dependencies)
{
    char *paths[COUNT_OF(boot_modules)] = {0}, *needs[COUNT_OF(boot_modules)] = {0};
    for (char *line; (line = strsep(&dependencies, "\r\n"));) {
        char *path = strsep(&line, ":");
        for (size_t i = 0; line && i < COUNT_OF(boot_modules); i++)
            if (!paths[i] && is_module(path, boot_modules[i])) {
                paths[i] = path;
                needs[i] = line;
            }
    }
    const char **list = xcalloc(MODULES_MAX + 1, sizeof *list);
    for (size_t i = 0; i < COUNT_OF(boot_modules); i++)
        if (paths[i])
            add_with_dependencies(list, paths[i], needs[i]);
    return list;
}

static void addons_close(struct addons *addons)
{
    sqfs_destroy(addons->data);
    sqfs_destroy(addons->directories);
    sqfs_destroy(addons->compressor);
    sqfs_destroy(addons->file);
}

static int addons_open(struct addons *addons, const char *path, struct err *e)
{
    sqfs_super_t *super = &addons->super;
    sqfs_compressor_config_t config;
    if (!(addons->file = sqfs_open_file(path, SQFS_FILE_OPEN_READ_ONLY)) ||
        sqfs_super_read(super, addons->file) < 0 ||
        sqfs_compressor_config_init(&config, super->compression_id, super->block_size,
                                    SQFS_COMP_FLAG_UNCOMPRESS) < 0 ||
        sqfs_compressor_create(&config, &addons->compressor) < 0 ||
        !(addons->directories = sqfs_dir_reader_create(super, addons->compressor, addons->file, 0)) ||
        !(addons->data = sqfs_data_reader_create(addons->file, super->block_size, addons->compressor, 0)) ||
        sqfs_data_reader_load_fragment_table(addons->data, super) < 0)
        return err_set(e, EINVAL, "not a SquashFS, or a damaged one");
    return 0;
}

/* Returns modules/NAME with a NUL after it. */
static char *addons_read(struct addons *addons, const char *name, size_t *size, struct err *e)
{
    scoped_free char *path = xasprintf("modules/%s", name);
    scoped_free sqfs_inode_generic_t *inode = NULL;
    sqfs_u64 length = 0;
    int found = sqfs_dir_reader_find_by_path(addons->directories, NULL, path, &inode);
    if (found == SQFS_ERROR_NO_ENTRY) {
        err_record(e, ENOENT, "%.200s is missing", path);
        return NULL;
    }
    if (found == 0 && sqfs_inode_get_file_size(inode, &length) == 0 && length <= MODULE_SIZE_MAX) {
        scoped_free char *data = xcalloc(1, length + 1);
        *size = length;
        if (sqfs_data_reader_read(addons->data, inode, 0, data, length) == (sqfs_s32)length)
            return pointer_take(data);
    }
    err_record(e, EINVAL, "%.200s is damaged, or is not a file of at most %s", path,
               size_format(MODULE_SIZE_MAX).text);
    return NULL;
}

/* Writes one entry of a newc archive, whose content is `data`, expanded. The header comes last, since it
 * has the size; the padding is holes. */
static int cpio_add(int fd, const char *name, mode_t mode, const void *data, size_t size, struct err *e)
{
    off_t start = lseek(fd, 0, SEEK_END);
    size_t name_size = strlen(name) + 1;
    off_t content = roundup(start + CPIO_HEADER_SIZE + (off_t)name_size, CPIO_ALIGNMENT);
    scoped(stream_close) struct stream stream = {0};
    if (lseek(fd, content, SEEK_SET) < 0)
        return err_sys(e, "write to the image store");
    if (size &&
        (stream_open_memory(&stream, data, size, e) < 0 || stream_copy(&stream, fd, MODULE_SIZE_MAX, e) < 0))
        return err_wrap(e, "%s", name);
    /* Inode, mode, owner, group, links, time, size, four device numbers, size of the name, checksum. */
    scoped_free char *header =
        xasprintf("070701%08X%08X%016X%08X%08X%08X%032X%08zX%08X%s", (unsigned)start + 1, mode, 0, 1, 0,
                  (unsigned)stream.size, 0, name_size, 0, name);
    if (lseek(fd, start, SEEK_SET) < 0 || write_all(fd, header, CPIO_HEADER_SIZE + name_size) < 0 ||
        ftruncate(fd, roundup(content + (off_t)stream.size, CPIO_ALIGNMENT)) < 0)
        return err_sys(e, "write to the image store");
    return 0;
}

static int add_module(int fd, struct addons *addons, const char *path, int position, struct err *e)
{
    size_t size = 0;
    scoped_free char *data = addons_read(addons, path, &size, e);
    const char *file = basename(path);
    scoped_free char *name = xasprintf("modules/%03d-%.*s.ko", position, (int)strcspn(file, "."), file);
    return data ? cpio_add(fd, name, S_IFREG | 0444, data, size, e) : -1;
}

int modules_archive(const char *addons_path, const char *archive_path, struct err *e)
{
    scoped(addons_close) struct addons addons = {0};
    if (addons_open(&addons, addons_path, e) < 0)
        return -1;
    size_t size = 0;
    scoped_free char *dependencies = addons_read(&addons, "modules.dep", &size, e);
    if (!dependencies)
        return e->code == ENOENT ? 0 : -1;
    scoped_free const char **paths = modules_for_boot(dependencies);
    if (paths[MODULES_MAX - 1])
        return err_set(e, EINVAL, "booting needs more than the limit of %d modules", MODULES_MAX - 1);
    scoped_fd int fd = open(archive_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return err_sys(e, "write to the image store");
    if (cpio_add(fd, "modules", S_IFDIR | 0755, NULL, 0, e) < 0)
        return -1;
    int count = 0;
    for (; paths[count]; count++)
        if (add_module(fd, &addons, paths[count], count, e) < 0)
            return -1;
    return cpio_add(fd, "TRAILER!!!", 0, NULL, 0, e) < 0 ? -1 : count;
}
