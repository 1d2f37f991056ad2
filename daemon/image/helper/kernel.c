#include "daemon/image/helper/kernel.h"

#include <stdio.h>
#include <sys/mman.h>

#include "daemon/image/helper/helper.h"
#include "daemon/image/helper/stream.h"
#include "lib/file.h"
#include "lib/text.h"
#include "lib/units.h"

#define SCRATCH "scratch"
#define KERNEL_SIZE_MAX GIB
#define ADDONS_SIZE_MAX (8 * GIB)

enum { METADATA_MAX = 64 * 1024, VERSION_MAX = 64 };

struct source {
    struct tree *tree;
    struct disk *disk;
    const char *id;
};

static const struct content *find_file(const struct source *source, const char *path)
{
    const struct inode *inode = tree_find(source->tree, path);
    return inode && S_ISREG(inode->attributes.mode) ? inode->content : NULL;
}

static int create(const char *name, struct err *e)
{
    int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return fd < 0 ? err_sys(e, "write to the image store") : fd;
}

static int extract(const struct source *source, const char *path, uint64_t limit, const char *name,
                   size_t alignment, struct err *e)
{
    const struct content *content = find_file(source, path);
    if (!content || content->size == 0 || content->size > limit)
        return err_set(e, EINVAL, "%s is empty, or larger than the limit of %s", path,
                       size_format(limit).text);
    scoped_fd int fd = create(name, e);
    if (fd < 0 || disk_extract(source->disk, content, fd, e) < 0)
        return -1;
    return ftruncate(fd, roundup(content->size, alignment)) < 0 ? err_sys(e, "write to the image store") : 0;
}

static void unmap(struct span *span)
{
    if (span->data)
        munmap((void *)span->data, span->size);
}

static int map(const char *name, struct span *span, struct err *e)
{
    scoped_fd int fd = open(name, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return err_sys(e, "read the kernel");
    void *data = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return err_sys(e, "read the kernel");
    *span = (struct span){data, status.st_size};
    return 0;
}

/* Returns the version. */
static char *read_metadata(const struct source *source, Hedge__Image__Unpacked *unpacked, struct err *e)
{
    if (extract(source, "/kernel/metadata", METADATA_MAX, SCRATCH, 1, e) < 0)
        return NULL;
    scoped_free char *text = file_read(AT_FDCWD, SCRATCH, METADATA_MAX, NULL, e);
    if (!text)
        return NULL;
    scoped_free char *architecture = metadata_value(text, "KERNEL_ARCH");
    scoped_free char *version = metadata_value(text, "KERNEL_VERSION");
    scoped_free char *elastic = metadata_value(text, "KERNEL_ELASTIC");
    unpacked->is_elastic = text_equal(elastic, "1");
    if (*architecture && !text_equal(architecture, "x86_64") && !text_equal(architecture, "amd64"))
        err_record(e, EINVAL, "its architecture is %.40s, not x86_64", architecture);
    else if (!*version || strlen(version) > VERSION_MAX || strchr(version, '/'))
        err_record(e, EINVAL, "/kernel/metadata has no valid KERNEL_VERSION");
    else
        return pointer_take(version);
    return NULL;
}

/* A plain ELF file passes through the stream unchanged, and a compressed one is expanded too. */
static int write_elf(const struct source *source, const char *name, Hedge__Image__Unpacked *unpacked,
                     struct err *e)
{
    scoped(unmap) struct span image = {0};
    if (extract(source, "/kernel/image", KERNEL_SIZE_MAX, SCRATCH, 1, e) < 0 || map(SCRATCH, &image, e) < 0)
        return -1;
    struct span payload = image;
    scoped(stream_close) struct stream stream = {0};
    scoped_fd int fd = create(name, e);
    if (fd < 0 || bzimage_payload(image, &payload, e) < 0 ||
        stream_open_memory(&stream, payload.data, payload.size, e) < 0 ||
        stream_copy(&stream, fd, KERNEL_SIZE_MAX, e) < 0)
        return err_wrap(e, "/kernel/image");
    scoped(unmap) struct span elf = {0};
    bool has_pvh = false;
    if (map(name, &elf, e) < 0 || elf_check_pv(elf, &has_pvh, e) < 0)
        return -1;
    unpacked->lacks_pvh = !has_pvh;
    return 0;
}

static int write_addons(const struct source *source, Hedge__Image__Unpacked *unpacked, struct err *e)
{
    const char *path = "/kernel/addons.squashfs";
    struct product_name addons = product_name(source->id, PRODUCT_ADDONS);
    if (!find_file(source, path))
        return 0;
    if (extract(source, path, ADDONS_SIZE_MAX, addons.text, SQFS_DEVBLK_SIZE, e) < 0)
        return -1;
    int modules = modules_archive(addons.text, product_name(source->id, PRODUCT_MODULES).text, e);
    unpacked->has_addons = true;
    unpacked->has_modules = modules > 0;
    return modules < 0 ? err_wrap(e, "%s", path) : 0;
}

int kernel_prepare(struct tree *tree, struct disk *disk, const char *id, Hedge__Image__Unpacked *unpacked,
                   struct err *e)
{
    static const char *const required[] = {"/kernel/image", "/kernel/metadata"};
    struct source source = {tree, disk, id};
    for (size_t i = 0; i < COUNT_OF(required); i++)
        if (!find_file(&source, required[i])) {
            unpacked->kernel_problem = xasprintf("is not a kernel image: no %s", required[i]);
            return 0;
        }
    report_progress(id, "Preparing the kernel", 0, 0);
    scoped_free char *version = read_metadata(&source, unpacked, e);
    if (version && write_elf(&source, product_name(id, PRODUCT_KERNEL).text, unpacked, e) == 0 &&
        write_addons(&source, unpacked, e) == 0)
        unpacked->kernel_version = pointer_take(version);
    else if (e->code == ENOSPC || e->code == EDQUOT || e->code == EIO || e->code == ENOMEM)
        return -1;
    else if (e->code == ENOTSUP)
        unpacked->kernel_problem = xasprintf("has no Xen PV support: %s", e->text);
    else
        unpacked->kernel_problem = xasprintf("is not a usable kernel image: %s", e->text);
    return 0;
}
