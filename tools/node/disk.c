#include "tools/node/disk.h"

#include <stdio.h>
#include <sys/sendfile.h>

#include "lib/file.h"
#include "lib/text.h"

int node_disk_check_build(struct err *e)
{
    static const char *const needed[] = {"hypervisor/xen", "node/image-id", "node/agent.cpio"};
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        struct node_path path = node_build_file(needed[i]);
        if (access(path.text, R_OK) < 0)
            return err_set(e, errno, "%s: %s; \"make node-image\" builds it", path.text, strerror(errno));
    }
    return 0;
}

/* Appends `source` to `target`, keeping its holes. */
static int append_sparse(int target, int source)
{
    off_t base = lseek(target, 0, SEEK_END), size = lseek(source, 0, SEEK_END);
    if (base < 0 || size < 0 || ftruncate(target, base + size) < 0)
        return -1;
    for (off_t at = 0; (at = lseek(source, at, SEEK_DATA)) >= 0;) {
        off_t hole = lseek(source, at, SEEK_HOLE);
        if (hole < 0 || lseek(target, base + at, SEEK_SET) < 0 ||
            sendfile(target, source, &at, (size_t)(hole - at)) < 0)
            return -1;
    }
    return errno == ENXIO ? 0 : -1;
}

/* Makes the node's file `name` from `first` and, unless it is NULL, `second`. It appears whole or not at all.
 */
static int assemble(const struct node *node, const char *name, const char *first, const char *second,
                    struct err *e)
{
    struct node_path aside = node_file(node, "partial"), path = node_file(node, name);
    scoped_fd int target = open(aside.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (target < 0)
        return err_sys(e, "create %s", path.text);
    const char *sources[] = {first, second};
    for (size_t i = 0; i < COUNT_OF(sources) && sources[i]; i++) {
        scoped_fd int source = open(sources[i], O_RDONLY | O_CLOEXEC);
        if (source < 0 || append_sparse(target, source) < 0) {
            err_record_errno(e, errno, "copy %s to %s", sources[i], path.text);
            unlink(aside.text);
            return -1;
        }
    }
    return rename(aside.text, path.text) < 0 ? err_sys(e, "create %s", path.text) : 0;
}

static int copy_image(const struct node *node, struct err *e)
{
    /* The kernel stays with the disk that holds its modules. The disk comes last, as the mark of a whole
     * copy. */
    static const struct {
        const char *from, *to;
    } files[] = {{"node/vmlinux", "vmlinux"},
                 {"node/base.cpio", "base.cpio"},
                 {"node/image-id", "image-id"},
                 {"node/root.ext4", NODE_DISK}};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (assemble(node, files[i].to, node_build_file(files[i].from).text, NULL, e) < 0)
            return -1;
    return 0;
}

int node_disk_prepare(const struct node *node, struct err *e)
{
    if (access(node_file(node, NODE_DISK).text, F_OK) < 0 && copy_image(node, e) < 0)
        return -1;
    return assemble(node, "initrd", node_file(node, "base.cpio").text,
                    node_build_file("node/agent.cpio").text, e);
}

bool node_disk_is_outdated(const struct node *node)
{
    struct err ignored = {0};
    scoped_free char *ours = file_read(AT_FDCWD, node_file(node, "image-id").text, KIB, NULL, &ignored);
    scoped_free char *built = file_read(AT_FDCWD, node_build_file("node/image-id").text, KIB, NULL, &ignored);
    return ours && built && !text_equal(ours, built);
}
