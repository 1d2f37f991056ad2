#include "lib/gpu-partitions.h"

#include <string.h>

#include "lib/gpu.h"
#include "lib/log.h"

static bool follow_link(const char *devices, const char *device, const char *name,
                        struct pci_address *address)
{
    scoped_free char *link = xasprintf("%s/%s/%s", devices, device, name), *path = realpath(link, NULL);
    return path && pci_address_parse(basename(path), address, &(struct err){0}) == 0;
}

static bool find_function(const char *devices, const char *card, unsigned number, struct pci_address *address)
{
    scoped_free char *name = xasprintf("virtfn%u", number);
    return follow_link(devices, card, name, address);
}

static bool is_declared(const struct settings *settings, const struct pci_address *address)
{
    struct pci_address other;
    for (size_t i = 0; i < settings->driver_count; i++)
        if (pci_address_parse(settings->drivers[i].device, &other, &(struct err){0}) == 0 &&
            other.number == address->number)
            return true;
    return gpu_find(settings, address->text) != NULL;
}

static void add_copy(struct settings *settings, struct gpu_settings card, const char *address)
{
    size_t count = 0;
    while (card.files && card.files[count])
        count++;
    char **files = xcalloc(count + 1, sizeof *files);
    for (size_t i = 0; i < count; i++)
        files[i] = xstrdup(card.files[i]);
    settings->gpus = xreallocarray(settings->gpus, settings->gpu_count + 1, sizeof card);
    settings->gpus[settings->gpu_count++] = (struct gpu_settings){
        xstrdup(address), xstrdup(card.kernel), files, xstrdup(card.wiper), card.wiper_memory};
}

static void drop(struct settings *settings, size_t index)
{
    struct gpu_settings *card = &settings->gpus[index];
    config_free(gpu_keys, card);
    free(card->device);
    memmove(card, card + 1, (--settings->gpu_count - index) * sizeof *card);
}

void gpu_split_into_partitions(struct settings *settings, const char *devices)
{
    for (size_t i = settings->gpu_count; i-- > 0;) {
        struct pci_address card = gpu_address(&settings->gpus[i]), function;
        unsigned count = 0;
        for (; find_function(devices, card.text, count, &function); count++)
            if (settings->gpu_count > GPUS_MAX) /* the card itself is about to go */
                log_warning("the SR-IOV function %s is past the limit of %d GPUs", function.text, GPUS_MAX);
            else if (!is_declared(settings, &function))
                add_copy(settings, settings->gpus[i], function.text);
        if (count)
            drop(settings, i);
    }
}

bool gpu_find_whole_card(const char *function, struct pci_address *card)
{
    return follow_link(PCI_DEVICES, function, "physfn", card);
}
