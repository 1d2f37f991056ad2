#include "daemon/device/survey.h"

#include <glob.h>
#include <net/if.h>
#include <sys/sysmacros.h>

#include "daemon/device/isolation.h"
#include "lib/file.h"
#include "lib/message.h"
#include "lib/text.h"
#include "tools/xen/pci.h"

enum {
    DEPTH_MAX = 32,
    CLASS_BRIDGE = 0x06,
    CLASS_IOMMU = 0x0806,
    VENDOR_VIRTIO = 0x1af4,
    REGIONS = 6,
    IS_MEMORY = 0x200,
    PAGE = 4096
};

#define scoped_glob scoped(globfree) glob_t

static char *read_attribute(const char *directory, const char *name)
{
    scoped_free char *path = xasprintf("%s/%s", directory, name);
    return file_read(AT_FDCWD, path, 4 * KIB, NULL, &(struct err){0}) ?: xstrdup("");
}

static uint32_t read_number(const char *directory, const char *name)
{
    scoped_free char *text = read_attribute(directory, name);
    return (uint32_t)strtoul(text, NULL, 16);
}

static char *resolve(const char *directory, const char *name)
{
    scoped_free char *path = xasprintf("%s/%s", directory, name);
    return realpath(path, NULL);
}

static bool has_attribute(const char *directory, const char *name)
{
    scoped_free char *path = resolve(directory, name);
    return path != NULL;
}

static struct pci_traits read_traits(const char *address)
{
    scoped_free char *directory = xasprintf(PCI_BUS "/devices/%s", address),
                     *path = xasprintf("%s/config", directory),
                     *slot = xasprintf("%.*s?", (int)strlen(directory) - 1, directory);
    uint8_t config[PCI_CONFIG_SIZE] = {0};
    scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    /* Of a bridge that says nothing, the worst is assumed. */
    struct pci_traits traits = fd >= 0 && read_full(fd, config, sizeof config) > 0
                                   ? isolation_read_traits(config)
                                   : (struct pci_traits){.role = PCI_SHARED_BUS_BRIDGE};
    scoped_glob functions = {0};
    glob(slot, 0, NULL, &functions);
    traits.has_siblings = functions.gl_pathc > 1 && !has_attribute(directory, "physfn");
    return traits;
}

/* Its real path in sysfs leads through its bridges. */
static char *name_group(const char *directory)
{
    scoped_free char *names = xstrdup(directory);
    struct pci_hop path[DEPTH_MAX];
    size_t length = 0;
    for (char *rest = names, *name; length < DEPTH_MAX && (name = strsep(&rest, "/"));)
        if (pci_address_parse(name, &(struct pci_address){0}, &(struct err){0}) == 0)
            path[length++] = (struct pci_hop){name, read_traits(name)};
    return length ? isolation_name_group(path, length) : xstrdup(directory);
}

/* Linux hides each path to an NVMe namespace, nvme0c1n1, behind one disk, nvme0n1. */
static char *node_of_disk(const char *name)
{
    const char *controller = text_after(name, "nvme") ? strchr(name, 'c') : NULL;
    const char *namespace = controller ? strchr(controller, 'n') : NULL;
    return namespace ? xasprintf("/dev/%.*s%s", (int)(controller - name), name, namespace)
                     : xasprintf("/dev/%s", name);
}

/* A mount, swap, LVM or RAID claims it, and also claims the disk if it has a partition of that. */
static char *describe_disk_use(const char *directory)
{
    scoped_free char *node = node_of_disk(basename(directory));
    scoped_fd int fd = open(node, O_RDONLY | O_EXCL | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 && errno == EBUSY ? xasprintf("the root zone uses its disk %s", node) : NULL;
}

static char *describe_interface_use(const char *directory)
{
    return read_number(directory, "flags") & IFF_UP
               ? xasprintf("the root zone's interface %s is up", basename(directory))
               : NULL;
}

static char *find_use(const char *directory, const char *pattern, char *(*describe)(const char *directory))
{
    scoped_glob found = {0};
    glob(pattern, 0, NULL, &found);
    char *use = NULL;
    for (size_t i = 0; !use && i < found.gl_pathc; i++) {
        scoped_free char *path = realpath(found.gl_pathv[i], NULL);
        const char *below = path ? text_after(path, directory) : NULL;
        use = below && *below == '/' ? describe(path) : NULL;
    }
    return use;
}

/* Xen gives out whole pages. */
static bool has_part_of_a_page(const char *directory)
{
    scoped_free char *lines = read_attribute(directory, "resource");
    char *rest = lines;
    for (int i = 0; i < REGIONS; i++) {
        uint64_t first = strtoull(rest, &rest, 16), last = strtoull(rest, &rest, 16),
                 flags = strtoull(rest, &rest, 16);
        if (flags & IS_MEMORY && (first % PAGE || (last + 1) % PAGE))
            return true;
    }
    return false;
}

/* sysfs shows only the interfaces of our own namespace. */
static bool has_hidden_interface(const char *directory)
{
    scoped_free char *place = xasprintf("%s/{,virtio*/}net", directory), *pattern = xasprintf("%s/*", place);
    scoped_glob places = {0}, interfaces = {0};
    return glob(place, GLOB_BRACE, NULL, &places) == 0 && glob(pattern, GLOB_BRACE, NULL, &interfaces) != 0;
}

static const char *find_flaw(const char *directory, const Hedge__V1__Device *device)
{
    if (has_hidden_interface(directory))
        return "its interface is in another network namespace";
    if (device->vendor == VENDOR_VIRTIO)
        return "a virtio device may bypass the IOMMU";
    if (has_attribute(directory, "virtfn0"))
        return "it controls its SR-IOV functions";
    if (!has_attribute(directory, "reset"))
        return "it cannot be reset";
    return has_part_of_a_page(directory) ? "its registers may share a page with another device's" : "";
}

static char *find_obstacle(const char *directory, const Hedge__V1__Device *device)
{
    char *use = find_use(directory, "/sys/block/*", describe_disk_use);
    use = use ?: find_use(directory, "/sys/class/net/*", describe_interface_use);
    return use ?: xstrdup(find_flaw(directory, device));
}

bool survey_has_disk(const char *address, dev_t disk)
{
    scoped_free char *link = xasprintf("/sys/dev/block/%u:%u", major(disk), minor(disk)),
                     *part = xasprintf("/%s/", address);
    scoped_free char *path = realpath(link, NULL);
    const char *subsystem = path ? strstr(path, "/nvme-subsystem/nvme-subsys") : NULL;
    if (!subsystem)
        return path && strstr(path, part);
    /* Its controllers are its siblings. */
    const char *end = strchrnul(subsystem + strlen("/nvme-subsystem/"), '/');
    scoped_free char *pattern = xasprintf("%.*s/nvme*", (int)(end - path), path);
    scoped_glob siblings = {0};
    glob(pattern, 0, NULL, &siblings);
    for (size_t i = 0; i < siblings.gl_pathc; i++) {
        scoped_free char *sibling = realpath(siblings.gl_pathv[i], NULL);
        if (sibling && strstr(sibling, part))
            return true;
    }
    return false;
}

static void add_device(Hedge__V1__DeviceList *list, const char *directory)
{
    Hedge__V1__Device device = HEDGE__V1__DEVICE__INIT;
    device.address = basename(directory);
    device.class_code = read_number(directory, "class");
    if (device.class_code >> 16 == CLASS_BRIDGE || device.class_code >> 8 == CLASS_IOMMU)
        return;
    device.vendor = read_number(directory, "vendor"), device.product = read_number(directory, "device");
    scoped_free char *driver = resolve(directory, "driver"), *group = name_group(directory),
                     *obstacle = find_obstacle(directory, &device);
    device.driver = driver ? basename(driver) : "", device.group = group, device.obstacle = obstacle;
    list->devices = xreallocarray(list->devices, list->n_devices + 1, sizeof(void *));
    list->devices[list->n_devices++] = message_copy(&device);
}

Hedge__V1__DeviceList *survey_devices(void)
{
    Hedge__V1__DeviceList *list = message_copy(&(Hedge__V1__DeviceList)HEDGE__V1__DEVICE_LIST__INIT);
    scoped_glob found = {0};
    glob(PCI_BUS "/devices/*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        scoped_free char *directory = realpath(found.gl_pathv[i], NULL);
        if (directory)
            add_device(list, directory);
    }
    return list;
}
