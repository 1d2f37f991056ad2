/* A checksum finds damage, but anyone can write one. So all that zoned relies on is checked. */
#include "daemon/checkpoint/manifest.h"
#include "daemon/name.h"
#include "daemon/request.h"
#include "daemon/volume/volumes.h"
#include "lib/text-append.h"
#include "lib/text.h"
#include "lib/zone-limits.h"

enum { NAMES_MAX = 400 };

static bool claim_slot(bool taken[SLOT_COUNT], uint32_t slot, uint32_t first, uint32_t end)
{
    return slot >= first && slot < end && !taken[slot] && (taken[slot] = true);
}

static bool container_is_sound(const Hedge__Checkpoint__Container *saved, bool taken[SLOT_COUNT])
{
    const Hedge__V1__Container *info = saved->info;
    struct err e;
    if (!info || !info->process || name_check(info->name, &e) < 0 ||
        request_check_mounts(info->mounts, info->n_mounts, &e) < 0 ||
        (info->confinement && request_check_confinement(info->confinement, &e) < 0))
        return false;
    if (info->state == CONTAINER_STATE(EXITED))
        return info->exit && !saved->slot;
    return info->state == CONTAINER_STATE(RUNNING) && !info->exit && saved->image && saved->scratch &&
           claim_slot(taken, saved->slot, SLOT_FIRST_CONTAINER, SLOT_FIRST_VOLUME);
}

static bool volume_is_sound(const Hedge__Checkpoint__Volume *saved, bool taken[SLOT_COUNT])
{
    const Hedge__V1__Volume *info = saved->info;
    if (!info || !saved->range || (uint32_t)info->kind > VOLUME_KIND(IMAGE) ||
        info->kind == VOLUME_KIND(SHARED))
        return false;
    if (info->kind == VOLUME_KIND(DISK) || info->kind == VOLUME_KIND(IMAGE))
        return claim_slot(taken, saved->slot, SLOT_FIRST_VOLUME, SLOT_COUNT);
    return !saved->slot && !saved->range->size;
}

static bool block_devices_are_sound(const Hedge__V1__BlockDevices *devices)
{
    for (size_t i = 0; devices && i < devices->n_items; i++) {
        const Hedge__V1__Volume *volume = devices->items[i]->volume;
        if (i >= XEN_DISKS_MAX - XEN_FIRST_ADDED_DISK ||
            (volume && (volume->kind != VOLUME_KIND(DEVICE) || *volume->source != '/' ||
                        (devices->items[i]->is_writable && volume->access != VOLUME_ACCESS(WRITE)))))
            return false;
    }
    return true;
}

static bool zone_is_sound(const Hedge__Checkpoint__Manifest *manifest)
{
    const Hedge__V1__Zone *zone = manifest->zone;
    return zone && zone->sleep && manifest->cpu && !zone->n_containers && zone->possible_cpus &&
           zone->possible_cpus <= ZONE_CPUS_MAX && zone->sleep->memory_bytes &&
           zone->sleep->memory_bytes <= 1024 * GIB && zone->sleep->paging_bytes <= 8 * GIB &&
           (uint32_t)zone->mode <= ZONE_MODE(PVH) && manifest->n_containers <= CONTAINERS_KEPT_MAX &&
           manifest->n_volumes <= VOLUMES_MAX && (manifest->n_containers || zone->kept_open) &&
           block_devices_are_sound(zone->sleep->block_devices);
}

int manifest_check(const Hedge__Checkpoint__Manifest *manifest, struct err *e)
{
    bool taken[SLOT_COUNT] = {false}, is_sound = zone_is_sound(manifest);
    for (size_t i = 0; is_sound && i < manifest->n_containers; i++) {
        uint32_t number = manifest->containers[i]->number;
        is_sound = container_is_sound(manifest->containers[i], taken) && number &&
                   number <= manifest->last_container;
        for (size_t other = 0; other < i; other++)
            is_sound &= manifest->containers[other]->number != number;
    }
    for (size_t i = 0; is_sound && i < manifest->n_volumes; i++)
        is_sound = volume_is_sound(manifest->volumes[i], taken) &&
                   manifest->volumes[i]->number > (i ? manifest->volumes[i - 1]->number : 0) &&
                   manifest->volumes[i]->number <= manifest->last_volume;
    return is_sound ? 0 : err_set(e, EBADMSG, "the checkpoint is damaged: its manifest makes no sense");
}

static const char *const feature_names[] = {
#define XEN_CPUFEATURE(name, number) [number] = #name,
#include <xen/arch-x86/cpufeatureset.h>
};

int manifest_check_cpu(const Hedge__V1__CpuKind *saved, const struct xen_cpu *here, struct err *e)
{
    if (!text_equal(saved->vendor, here->vendor))
        return err_set(e, ENOTSUP, "the zone ran on a CPU from %.12s, and this node's is from %s",
                       saved->vendor, here->vendor);
    scoped_free char *missing = xstrdup("");
    for (size_t bit = 0; bit < saved->n_features * 32 && strlen(missing) < NAMES_MAX; bit++) {
        size_t word = bit / 32;
        if (!((saved->features[word] & ~(word < here->word_count ? here->features[word] : 0)) >> bit % 32 &
              1))
            continue;
        if (bit < COUNT_OF(feature_names) && feature_names[bit])
            text_append(&missing, " %s", feature_names[bit]);
        else
            text_append(&missing, " %zu:%zu", word, bit % 32);
    }
    return *missing ? err_set(e, ENOTSUP, "this node's CPU lacks features that the zone had:%s", missing) : 0;
}
