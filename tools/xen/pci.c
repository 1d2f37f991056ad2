#include "tools/xen/pci.h"

#include <stdio.h>
#include <xen/io/xenbus.h>

#include "lib/file.h"
#include "lib/text.h"
#include "tools/xen/internal.h"

#define BACK_END_DIRECTORY PCI_BUS "/drivers/" PCI_BACK_END

/* Six BARs and the ROM, and the flag by which Linux tells ports from memory. */
enum { REGIONS = 7, IS_PORTS = 0x100, MEMORY_MAP_MAX = 1024 };

struct attachment {
    uint32_t domain;
    const struct pci_address *devices;
    size_t count;
};

int xen_check_passthrough(struct xen *xen, struct err *e)
{
    xc_physinfo_t info = {0};
    if (xc_physinfo(xen->control, &info) < 0)
        return err_sys(e, "ask Xen about the machine");
    if (!(info.capabilities & XEN_SYSCTL_PHYSCAP_directio))
        return err_set(e, ENOTSUP,
                       "Xen has no IOMMU to keep a device from the node's memory; turn on VT-d or AMD-Vi");
    return access(BACK_END_DIRECTORY, F_OK) < 0
               ? err_set(e, ENOTSUP, "the root zone has not loaded the module xen-pciback")
               : 0;
}

int pci_leave_room(xc_interface *control, uint32_t domain, uint64_t memory, struct err *e)
{
    scoped_free struct e820entry *machine = xcalloc(MEMORY_MAP_MAX, sizeof *machine);
    int count = xc_get_machine_memory_map(control, machine, MEMORY_MAP_MAX);
    if (count < 0)
        return err_sys(e, "read the machine's memory map");
    uint64_t low = 0;
    for (int i = 0; i < count; i++)
        if (machine[i].type == E820_RAM && machine[i].addr + machine[i].size <= 4 * GIB)
            low = MAX(low, (machine[i].addr + machine[i].size) / MIB * MIB);
    low = MIN(low, memory);
    struct e820entry map[] = {{0, low, E820_RAM}, {4 * GIB, memory - low, E820_RAM}};
    return xc_domain_set_memory_map(control, domain, map, COUNT_OF(map) - (memory == low)) < 0
               ? err_sys(e, "set the domain's memory map")
               : 0;
}

/* From here on no driver of the root zone's gets it, whatever its last owner has left in it. */
static int seize(struct xen *xen, int directory, const struct pci_address *device, struct err *e)
{
    scoped_free char *bound = xasprintf(BACK_END_DIRECTORY "/%s", device->text);
    if (access(bound, F_OK) < 0 &&
        (file_write_text(directory, "driver_override", PCI_BACK_END, e) < 0 ||
         (faccessat(directory, "driver", F_OK, 0) == 0 &&
          file_write_text(directory, "driver/unbind", device->text, e) < 0) ||
         file_write_text(AT_FDCWD, BACK_END_DIRECTORY "/bind", device->text, e) < 0))
        return -1;
    /* A device goes back to where it was taken from, and this domain has no memory. */
    if (xc_assign_device(xen->control, DOMID_IO, device->number, 0) < 0)
        return err_sys(e, "take it from the root zone");
    return file_write_text(directory, "reset", "1", e) < 0 ? err_wrap(e, "reset it") : 0;
}

static int allow_regions(struct xen *xen, uint32_t domain, int directory, struct err *e)
{
    scoped_free char *lines = file_read(directory, "resource", 4 * KIB, NULL, e);
    char *rest = lines;
    for (int i = 0; lines && i < REGIONS; i++) {
        uint64_t first = strtoull(rest, &rest, 16), last = strtoull(rest, &rest, 16),
                 flags = strtoull(rest, &rest, 16);
        uint64_t page = first / XC_PAGE_SIZE;
        if (first &&
            (flags & IS_PORTS ? xc_domain_ioport_permission(xen->control, domain, (uint32_t)first,
                                                            (uint32_t)(last - first + 1), true)
                              : xc_domain_iomem_permission(xen->control, domain, page,
                                                           last / XC_PAGE_SIZE - page + 1, true)) < 0)
            return err_sys(e, "let the domain use its region %d", i);
    }
    return lines ? 0 : -1;
}

static int allow_interrupt(struct xen *xen, uint32_t domain, int directory, struct err *e)
{
    scoped_free char *text = file_read(directory, "irq", KIB, NULL, e);
    /* A pin that leads nowhere has a number that no int holds. */
    int line = text ? (int)strtol(text, NULL, 10) : 0, mapped = line;
    if (line > 0 && (xc_physdev_map_pirq(xen->control, domain, line, &mapped) < 0 ||
                     xc_domain_irq_permission(xen->control, domain, (uint32_t)mapped, true) < 0))
        return err_sys(e, "let the domain use interrupt %d", line);
    return text ? 0 : -1;
}

static int give(struct xen *xen, uint32_t domain, const struct pci_address *device, struct err *e)
{
    scoped_free char *path = xasprintf(PCI_BUS "/devices/%s", device->text);
    scoped_fd int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return err_sys(e, "open %s", path);
    if (seize(xen, directory, device, e) < 0 || allow_regions(xen, domain, directory, e) < 0 ||
        allow_interrupt(xen, domain, directory, e) < 0)
        return -1;
    return xc_assign_device(xen->control, domain, device->number, 0) < 0 ? err_sys(e, "assign it") : 0;
}

static void describe(struct store_writer *writer, const void *context)
{
    const struct attachment *attachment = context;
    struct store_device bus = {.kind = "pci", .domain = attachment->domain};
    store_enter_front(writer, &bus);
    store_enter_back(writer, &bus);
    store_put(writer, "num_devs", "%zu", attachment->count);
    for (size_t i = 0; i < attachment->count; i++) {
        scoped_free char *address = xasprintf("dev-%zu", i), *state = xasprintf("state-%zu", i);
        store_put(writer, address, "%s", attachment->devices[i].text);
        store_put(writer, state, "%d", XenbusStateInitialising);
    }
}

int xen_attach_pci_devices(struct xen *xen, uint32_t domain, const struct pci_address *devices, size_t count,
                           struct err *e)
{
    for (size_t i = 0; i < count; i++)
        if (give(xen, domain, &devices[i], e) < 0)
            return err_wrap(e, "the device %s", devices[i].text);
    return count ? store_transact(xen->store, describe, &(struct attachment){domain, devices, count}, e) : 0;
}
