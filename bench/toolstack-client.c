/* toolstack-client MODE COMMAND_LINE IMAGES_DEVICE WRITES_DEVICE: does with Hedge's toolstack what `xl
 * create` does for peers.sh's guest, and prints the microseconds that it took. Then it removes the domain. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/units.h"
#include "tools/xen/xen.h"

enum { DISKS = 2 };

static int create(struct xen *xen, const struct xen_domain_spec *spec, char **devices, uint32_t *id,
                  struct err *e)
{
    struct xen_built_domain built;
    if (xen_build_domain(xen, spec, &built, e) < 0)
        return -1;
    *id = built.id;
    for (uint32_t i = 0; i < DISKS; i++) {
        struct stat status;
        if (stat(devices[i], &status) < 0)
            return err_sys(e, "find %s", devices[i]);
        struct xen_disk disk = {.device = status.st_rdev, .index = i, .writable = i > 0};
        if (xen_attach_disk(xen, built.id, &disk, e) < 0)
            return -1;
    }
    return xen_unpause_domain(xen, built.id, e);
}

static int run(int argc, char **argv, struct err *e)
{
    if (argc != 3 + DISKS)
        return err_set(e, EINVAL, "usage: toolstack-client MODE COMMAND_LINE IMAGES_DEVICE WRITES_DEVICE");
    struct xen_domain_spec spec = {.uuid = uuid_random(),
                                   .memory = 48 * MIB,
                                   .address_space = 128 * MIB,
                                   .is_pvh = strcmp(argv[1], "pvh") == 0,
                                   .vcpus = 1,
                                   .node = XEN_ANY_NODE,
                                   .kernel_path = "vmlinux",
                                   .command_line = argv[2]};
    scoped_free char *initrd = file_read(AT_FDCWD, "marker-init.cpio", 16 * MIB, &spec.initrd_size, e);
    struct xen *xen = initrd ? xen_open(e) : NULL;
    if (!xen)
        return -1;
    spec.initrd = initrd;
    uint32_t id = 0;
    uint64_t began = monotonic_ns();
    if (create(xen, &spec, argv + 3, &id, e) < 0)
        return -1;
    printf("%" PRIu64 "\n", (monotonic_ns() - began) / NS_PER_US);
    return xen_destroy_domain(xen, &spec.uuid, &id, e);
}

int main(int argc, char **argv)
{
    struct err e;
    if (run(argc, argv, &e) == 0)
        return 0;
    fprintf(stderr, "toolstack-client: %s\n", e.text);
    return 1;
}
