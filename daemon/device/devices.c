#include "daemon/device/devices.h"

#include <glob.h>

#include "daemon/device/survey.h"
#include "lib/file.h"
#include "lib/gpu-partitions.h"
#include "lib/gpu.h"
#include "lib/message.h"
#include "lib/text.h"
#include "tools/xen/pci.h"

static bool has_device(const Hedge__V1__Zone *info, const char *address)
{
    return text_is_among(address, info->devices, info->n_devices);
}

static const struct zone *find_owner(const struct zoned *zoned, const char *address)
{
    const struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        if (zone->info->state != ZONE_STATE(STOPPED) && has_device(zone->info, address))
            break;
    return zone;
}

/* blkback does not claim a disk, so a survey does not see this use. */
static bool has_disk_on(const struct zone *zone, const char *address)
{
    dev_t disks[XEN_DISKS_MAX];
    size_t count = zone_has_domain(zone) ? xen_list_disks(zone->zoned->xen, zone->info->domain, disks) : 0;
    for (size_t i = XEN_FIRST_ADDED_DISK; i < count; i++)
        if (survey_has_disk(address, disks[i]))
            return true;
    const Hedge__V1__BlockDevices *saved = zone->info->sleep ? zone->info->sleep->block_devices : NULL;
    for (size_t i = 0; saved && i < saved->n_items; i++)
        if (survey_has_disk(address, saved->items[i]->number))
            return true;
    return false;
}

static int check_unused(const struct zoned *zoned, const char *address, struct err *e)
{
    const struct zone *zone = find_owner(zoned, address);
    if (zone)
        return err_set(e, EBUSY, "zone %s has the device %s", zone->info->name, address);
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        if (zone->info->state != ZONE_STATE(STOPPED) && !TAILQ_EMPTY(&zone->volumes) &&
            has_disk_on(zone, address))
            return err_set(e, EBUSY, "zone %s has a disk of the device %s as a volume", zone->info->name,
                           address);
    return 0;
}

static int check_health(const struct settings *settings, const char *address, struct err *e)
{
    const struct gpu_settings *gpu = gpu_find(settings, address);
    return gpu ? gpu_check_health(settings, gpu, e) : 0;
}

static int check_wiped(const struct settings *settings, const char *address, struct err *e)
{
    const struct gpu_settings *gpu = gpu_find(settings, address);
    struct pci_address card;
    if (!gpu && gpu_find_whole_card(address, &card) && gpu_find(settings, card.text))
        return err_set(e, EBUSY, "the GPU %s has had no function %s so far; run \"zonectl config reload\"",
                       card.text, address);
    return gpu && gpu_is_dirty(settings, gpu)
               ? err_set(e, EBUSY,
                         "the GPU %s has not been wiped since its last use; zone-orchestrator does that",
                         address)
               : 0;
}

/* Of any device, since it may be declared a GPU later. A function has its memory from its card, and one that
 * is switched off may have it from this one. */
static int note_use(const struct settings *settings, const char *address, struct err *e)
{
    struct pci_address card = {0};
    gpu_find_whole_card(address, &card);
    scoped_free char *pattern = gpu_wiped_mark(settings, "*");
    scoped(globfree) glob_t marks = {0};
    glob(pattern, 0, NULL, &marks);
    for (size_t i = 0; i < marks.gl_pathc; i++) {
        const char *marked = marks.gl_pathv[i] + strlen(pattern) - 1;
        scoped_free char *device = xasprintf(PCI_DEVICES "/%s", marked);
        if ((text_equal(marked, address) || text_equal(marked, card.text) || access(device, F_OK) < 0) &&
            tree_remove(marks.gl_pathv[i], e) < 0)
            return -1;
    }
    return 0;
}

static int check_zone(struct zoned *zoned, const Hedge__V1__Zone *info, size_t count, struct err *e)
{
    if (count > ZONE_DEVICES_MAX)
        return err_set(e, E2BIG, "a zone can have at most %d devices", ZONE_DEVICES_MAX);
    if (xen_check_passthrough(zoned->xen, e) < 0)
        return -1;
    if (info->mode == ZONE_MODE(PVH) || info->sleep_after_ms)
        return err_set(e, ENOTSUP, "a zone with a device cannot %s",
                       info->sleep_after_ms ? "sleep" : "be PVH");
    if (text_equal(info->kernel, BUILTIN_KERNEL))
        return err_set(e, ENOTSUP,
                       "the built-in kernel has no drivers for devices; choose one that has with --kernel");
    return 0;
}

int devices_admit(struct zoned *zoned, const Hedge__V1__CreateRequest *request, Hedge__V1__Zone *info,
                  struct err *e)
{
    size_t count = request->n_devices;
    if (!count)
        return 0;
    info->devices = xcalloc(count, sizeof *info->devices);
    for (size_t i = 0; i < MIN(count, ZONE_DEVICES_MAX); i++) {
        struct pci_address address;
        if (pci_address_parse(request->devices[i], &address, e) < 0 ||
            (!request->is_wiper && check_health(zoned->settings, address.text, e) < 0) ||
            check_unused(zoned, address.text, e) < 0 ||
            (!request->is_wiper && check_wiped(zoned->settings, address.text, e) < 0))
            return -1;
        if (!has_device(info, address.text))
            info->devices[info->n_devices++] = xstrdup(address.text);
    }
    return check_zone(zoned, info, count, e);
}

void devices_forget(Hedge__V1__Zone *info)
{
    while (info->n_devices)
        free(info->devices[--info->n_devices]);
    free(pointer_take(info->devices));
}

static int check_device(const Hedge__V1__DeviceList *list, const Hedge__V1__Zone *info, const char *address,
                        struct err *e)
{
    const Hedge__V1__Device *device = NULL;
    for (size_t i = 0; i < list->n_devices; i++)
        device = text_equal(list->devices[i]->address, address) ? list->devices[i] : device;
    if (!device)
        return err_set(e, ENODEV, "%s is not among those of \"zonectl device ls\"", address);
    if (*device->obstacle)
        return err_set(e, EPERM, "it cannot have the device %s: %s", address, device->obstacle);
    for (size_t i = 0; i < list->n_devices; i++)
        if (text_equal(list->devices[i]->group, device->group) &&
            !has_device(info, list->devices[i]->address))
            return err_set(e, EPERM, "the IOMMU cannot separate %s from %s, so a zone has to take both",
                           address, list->devices[i]->address);
    return 0;
}

int devices_attach(const struct zone *zone, uint32_t domain, struct err *e)
{
    const Hedge__V1__Zone *info = zone->info;
    if (!info->n_devices)
        return 0;
    scoped_message Hedge__V1__DeviceList *list = survey_devices();
    scoped_free struct pci_address *addresses = xcalloc(info->n_devices, sizeof *addresses);
    for (size_t i = 0; i < info->n_devices; i++)
        if (pci_address_parse(info->devices[i], &addresses[i], e) < 0 ||
            check_device(list, info, info->devices[i], e) < 0 ||
            note_use(zone->zoned->settings, info->devices[i], e) < 0)
            return -1;
    return xen_attach_pci_devices(zone->zoned->xen, domain, addresses, info->n_devices, e);
}

void devices_annotate(struct zoned *zoned, Hedge__V1__DeviceList *list)
{
    struct err e;
    if (xen_check_passthrough(zoned->xen, &e) < 0)
        message_set_text(&list->obstacle, e.text);
    for (size_t i = 0; i < list->n_devices; i++) {
        const struct zone *owner = find_owner(zoned, list->devices[i]->address);
        if (owner)
            message_set_text(&list->devices[i]->zone, owner->info->name);
    }
}
