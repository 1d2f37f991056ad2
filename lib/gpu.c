#include "lib/gpu.h"

#include "lib/driver.h"
#include "lib/file.h"
#include "lib/gpu-partitions.h"
#include "lib/text.h"

int gpu_check_address(const void *value, struct err *e)
{
    return pci_address_parse(value, &(struct pci_address){0}, e);
}

int gpu_check_file(const void *value, struct err *e)
{
    return text_after(value, "/dev/") && !strstr(value, "..") && strlen(value) <= 100
               ? 0
               : err_set(e, EINVAL, "\"%.100s\" is not below /dev, or is over 100 bytes long",
                         (const char *)value);
}

#define AT(member) .offset = offsetof(struct gpu_settings, member)
const struct config_key gpu_keys[] = {
    {"kernel", CONFIG_TEXT, AT(kernel), .initial = DRIVER_KERNEL},
    {"files", CONFIG_TEXT_LIST, AT(files), .check = gpu_check_file},
    {"wiper", CONFIG_TEXT, AT(wiper)},
    {"wiper_memory", CONFIG_SIZE, AT(wiper_memory), .initial = "256MiB", .least = 64 * MIB,
     .most = 512 * GIB},
    {0},
};

int gpu_check_last(const struct settings *settings, struct err *e)
{
    const struct gpu_settings *last = &settings->gpus[settings->gpu_count - 1];
    struct pci_address address = gpu_address(last);
    if (settings->gpu_count > GPUS_MAX)
        return err_set(e, EINVAL, "more than the limit of %d GPUs", GPUS_MAX);
    /* No default could clear every kind of card. */
    if (!last->wiper || !*last->wiper)
        return err_set(e, EINVAL, "a GPU needs a wiper: an image that clears its memory, or none");
    return gpu_find(settings, address.text) == last
               ? 0
               : err_set(e, EINVAL, "the GPU %s is declared twice", address.text);
}

struct pci_address gpu_address(const struct gpu_settings *gpu)
{
    struct pci_address address = {0};
    struct err checked_before;
    pci_address_parse(gpu->device, &address, &checked_before);
    return address;
}

const struct gpu_settings *gpu_find(const struct settings *settings, const char *address)
{
    for (size_t i = 0; i < settings->gpu_count; i++)
        if (text_equal(gpu_address(&settings->gpus[i]).text, address))
            return &settings->gpus[i];
    return NULL;
}

bool gpu_has_wiper(const struct gpu_settings *gpu)
{
    return strcasecmp(gpu->wiper, "none") != 0;
}

char *gpu_wiped_mark(const struct settings *settings, const char *address)
{
    return xasprintf("%s/orchestrator/wiped-%s", settings->runtime_directory, address);
}

char *gpu_failure_mark(const struct settings *settings, const char *address)
{
    return xasprintf("%s/orchestrator/failed-%s", settings->runtime_directory, address);
}

bool gpu_is_dirty(const struct settings *settings, const struct gpu_settings *gpu)
{
    scoped_free char *mark = gpu_wiped_mark(settings, gpu_address(gpu).text);
    struct err absent;
    scoped_free char *wiper = file_read(AT_FDCWD, mark, 4 * KIB, NULL, &absent);
    return gpu_has_wiper(gpu) && !(wiper && text_equal(wiper, gpu->wiper));
}

int gpu_check_health(const struct settings *settings, const struct gpu_settings *gpu, struct err *e)
{
    struct pci_address address = gpu_address(gpu);
    scoped_free char *device = xasprintf(PCI_DEVICES "/%s", address.text),
                     *mark = gpu_failure_mark(settings, address.text);
    if (access(device, F_OK) < 0)
        return err_set(e, ENODEV, "the node has no device %s", address.text);
    struct err absent;
    scoped_free char *reason =
        gpu_is_dirty(settings, gpu) ? file_read(AT_FDCWD, mark, 4 * KIB, NULL, &absent) : NULL;
    return reason ? err_set(e, EIO, "the wipe of the GPU %s has failed: %s", address.text, reason) : 0;
}
