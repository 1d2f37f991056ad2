#include "lib/driver-settings.h"

#include "lib/driver.h"
#include "lib/gpu-share.h"
#include "lib/gpu.h"
#include "lib/text.h"

#define USUAL_SERVER_MEMORY (512 * MIB)

static const char *const kinds[DRIVER_KINDS] = {DRIVER_NETWORK, DRIVER_STORAGE, DRIVER_GPU};

static enum driver_kind kind_named(const char *name)
{
    enum driver_kind kind = 0;
    while (kind < DRIVER_KINDS && strcasecmp(name, kinds[kind]) != 0)
        kind++;
    return kind;
}

static int check_kind(const void *value, struct err *e)
{
    return kind_named(value) < DRIVER_KINDS
               ? 0
               : err_set(e, EINVAL, "\"%.60s\" is not " DRIVER_NETWORK ", " DRIVER_STORAGE " or " DRIVER_GPU,
                         (const char *)value);
}

#define AT(member) .offset = offsetof(struct driver_settings, member)
const struct config_key driver_keys[] = {
    {"kind", CONFIG_TEXT, AT(kind), .check = check_kind},
    {"device", CONFIG_TEXT, AT(device), .check = gpu_check_address},
    {"kernel", CONFIG_TEXT, AT(kernel), .initial = DRIVER_KERNEL},
    {"memory", CONFIG_SIZE, AT(memory), .initial = "128MiB", .least = 64 * MIB, .most = 512 * GIB},
    {"cpus", CONFIG_NUMBER, AT(cpus), .initial = "1", .least = 1, .most = 32},
    {"shares", CONFIG_NUMBER, AT(shares), .least = 1, .most = GPU_SHARES_MAX},
    {"quota", CONFIG_SIZE, AT(quota), .least = MIB, .most = 1024 * GIB},
    {"server_memory", CONFIG_SIZE, AT(server_memory), .least = 64 * MIB, .most = 32 * GIB},
    {"image", CONFIG_TEXT, AT(image)},
    {"files", CONFIG_TEXT_LIST, AT(files), .check = gpu_check_file},
    {0},
};

static int check_sharing(const struct driver_settings *driver, struct err *e)
{
    size_t files = 0;
    while (driver->files && driver->files[files])
        files++;
    if (driver_kind(driver) != DRIVER_OF_GPU)
        return driver->shares || driver->quota || driver->server_memory || driver->image || files
                   ? err_set(e, EINVAL,
                             "only a GPU's driver has shares, quota, server_memory, image or files")
                   : 0;
    if (!driver->shares || !driver->quota)
        return err_set(e, EINVAL, "a GPU's driver needs shares and a quota");
    return files > DRIVER_FILES_MAX ? err_set(e, EINVAL, "more than the limit of %d files", DRIVER_FILES_MAX)
                                    : 0;
}

int driver_check_last(const struct settings *settings, struct err *e)
{
    const struct driver_settings *last = &settings->drivers[settings->driver_count - 1];
    struct pci_address its, others;
    if (settings->driver_count > DRIVERS_MAX)
        return err_set(e, EINVAL, "more than the limit of %d drivers", DRIVERS_MAX);
    if (!last->kind || !last->device || pci_address_parse(last->device, &its, e) < 0)
        return err_set(e, EINVAL, "a driver needs a kind and a device");
    for (const struct driver_settings *other = settings->drivers; other < last; other++)
        if (pci_address_parse(other->device, &others, e) == 0 && others.number == its.number)
            return err_set(e, EINVAL, "the driver %s has the device %s", other->name, its.text);
    return check_sharing(last, e);
}

const struct driver_settings *driver_find(const struct settings *settings, const char *name)
{
    for (size_t i = 0; i < settings->driver_count; i++)
        if (strcasecmp(settings->drivers[i].name, name) == 0)
            return &settings->drivers[i];
    return NULL;
}

enum driver_kind driver_kind(const struct driver_settings *driver)
{
    return kind_named(driver->kind);
}

const char *driver_kind_name(const struct driver_settings *driver)
{
    return kinds[driver_kind(driver) % DRIVER_KINDS];
}

const char *driver_image(const struct driver_settings *driver)
{
    return driver->image && *driver->image ? driver->image : driver->shares ? GPU_SERVER_IMAGE : DRIVER_IMAGE;
}

uint64_t driver_server_memory(const struct driver_settings *driver)
{
    return driver->server_memory ?: USUAL_SERVER_MEMORY;
}

uint64_t driver_zone_memory(const struct driver_settings *driver)
{
    return driver->memory + driver->shares * driver_server_memory(driver);
}

uint64_t driver_count_shares(const struct settings *settings)
{
    uint64_t count = 0;
    for (size_t i = 0; i < settings->driver_count; i++)
        count += settings->drivers[i].shares;
    return count;
}
