#include "daemon/checkpoint/manifest.h"
#include "daemon/volume/volumes.h"
#include "daemon/warden/log-segment.h"
#include "lib/message.h"

#define append(message, list, item) \
    ((message)->list = xreallocarray((message)->list, (message)->n_##list + 1, sizeof(void *)), \
     (message)->list[(message)->n_##list++] = message_copy(item))

struct describing {
    const struct zone *zone;
    struct contents *contents;
};

/* Takes over `path`. If that is NULL, the file is where a restore puts it. */
static void add_file(const struct describing *to, Hedge__Checkpoint__File__Kind kind, uint32_t number,
                     uint64_t segment, char *path)
{
    struct contents *contents = to->contents;
    Hedge__Checkpoint__File file = HEDGE__CHECKPOINT__FILE__INIT;
    file.kind = kind, file.number = number, file.segment = segment;
    contents->paths = xreallocarray(contents->paths, contents->manifest->n_files + 1, sizeof(char *));
    contents->paths[contents->manifest->n_files] = path ?: archive_file_path(to->zone->directory, &file);
    append(contents->manifest, files, &file);
}

static int add_log(void *describing, uint32_t container, uint64_t segment, struct err *e)
{
    (void)e;
    add_file(describing, FILE_KIND(LOG), container, segment, NULL);
    return 0;
}

static Hedge__Checkpoint__Range range_of(struct extent extent)
{
    Hedge__Checkpoint__Range range = HEDGE__CHECKPOINT__RANGE__INIT;
    range.offset = extent.offset, range.size = extent.size;
    return range;
}

static int add_container(const struct describing *to, const struct container *container, struct err *e)
{
    Hedge__Checkpoint__Container saved = HEDGE__CHECKPOINT__CONTAINER__INIT;
    Hedge__Checkpoint__Range image_range = range_of(container->image_extent),
                             scratch = range_of(container->scratch_extent);
    scoped(image_free) struct image image = {0};
    saved.info = container->info, saved.number = container->number;
    if (container_has_disk(container)) {
        if (images_find(to->zone->zoned->images, container->info->image_id, &image, e) < 0)
            return -1;
        saved.slot = container->slot, saved.image = &image_range, saved.scratch = &scratch;
        saved.disk_digest = image.disk_digest;
        add_file(to, FILE_KIND(SCRATCH), container->slot, 0, NULL);
    }
    append(to->contents->manifest, containers, &saved);
    return 0;
}

static int add_volume(const struct describing *to, const struct volume *volume, struct err *e)
{
    Hedge__Checkpoint__Volume saved = HEDGE__CHECKPOINT__VOLUME__INIT;
    Hedge__Checkpoint__Range range = range_of(volume->extent);
    scoped(image_free) struct image image = {0};
    saved.info = volume->info, saved.number = volume->number, saved.slot = volume->slot, saved.range = &range;
    saved.is_file = volume->is_file, saved.digest = volume->digest;
    if (volume->info->kind == VOLUME_KIND(IMAGE)) {
        if (images_find(to->zone->zoned->images, volume->info->source, &image, e) < 0)
            return -1;
        saved.disk_digest = image.disk_digest;
    } else if (volume->extent.size) {
        add_file(to, FILE_KIND(VOLUME), volume->number, 0, volume_disk_path(volume));
    }
    append(to->contents->manifest, volumes, &saved);
    return 0;
}

int manifest_describe(const struct zone *zone, struct contents *contents, struct err *e)
{
    struct xen_cpu here;
    if (xen_describe_cpu(zone->zoned->xen, zone->info->mode == ZONE_MODE(PVH), &here, e) < 0)
        return -1;
    Hedge__V1__CpuKind cpu = HEDGE__V1__CPU_KIND__INIT;
    cpu.vendor = here.vendor, cpu.features = here.features, cpu.n_features = here.word_count;
    /* A zone keeps its kernel's image, unless it was restored without. */
    scoped(kernel_free) struct kernel kernel = {0};
    if (images_find_kernel(zone->zoned->images, zone->info->kernel_id, &kernel, e) < 0 && e->code != ENOENT)
        return -1;
    Hedge__Checkpoint__Manifest manifest = HEDGE__CHECKPOINT__MANIFEST__INIT;
    manifest.zone = zone->info, manifest.cpu = zone->info->first_cpu ?: &cpu,
    manifest.uses_kernel_image = kernel.addons_path != NULL;
    manifest.last_container = zone->last_container, manifest.last_volume = zone->last_volume;
    contents->manifest = message_copy(&manifest);

    struct describing to = {zone, contents};
    add_file(&to, FILE_KIND(MEMORY), 0, 0, NULL);
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        if (add_container(&to, container, e) < 0)
            return -1;
    const struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        if (add_volume(&to, volume, e) < 0)
            return -1;
    return segments_visit(zone->log_directory, add_log, &to, e);
}

void contents_free(struct contents *contents)
{
    for (size_t i = 0; contents->manifest && i < contents->manifest->n_files; i++)
        free(contents->paths[i]);
    free(pointer_take(contents->paths));
    message_free(pointer_take(contents->manifest));
}
