#include "daemon/volume/volumes.h"

#include "daemon/records.h"
#include "daemon/volume/sharing.h"
#include "lib/message.h"
#include "lib/text.h"

struct volume *volume_new(struct zone *zone, Hedge__V1__Volume *info, uint32_t number)
{
    struct volume *volume = xcalloc(1, sizeof *volume);
    *volume = (struct volume){.zone = zone, .info = info, .number = number};
    TAILQ_INSERT_TAIL(&zone->volumes, volume, siblings);
    return volume;
}

void volume_served(struct volume *volume, unsigned serving, const struct err *failure)
{
    free(volume->failure);
    volume->failure = failure ? xmemdup(failure, sizeof *failure) : NULL;
    volume->served = serving;
    zone_changed(volume->zone);
}

static bool is_same(const Hedge__V1__Volume *a, const Hedge__V1__Volume *b)
{
    return (a->kind == b->kind || (volume_is_shared(a) && volume_is_shared(b))) &&
           text_equal(a->source, b->source) && a->follows_mounts == b->follows_mounts;
}

/* A mount in the zone can take away the right to write to files, but only from all of them. */
static bool gives_access(const struct volume *volume, const Hedge__V1__Volume *wanted)
{
    if (volume->info->kind == VOLUME_KIND(DEVICE) || wanted->kind == VOLUME_KIND(DEVICE))
        return volume->info->kind == VOLUME_KIND(DEVICE) && volume->info->access == wanted->access;
    return volume->info->access == wanted->access || wanted->access == VOLUME_ACCESS(READ) ||
           (wanted->access == VOLUME_ACCESS(READ_TOP) && !volume->has_mounts);
}

static struct volume *find(struct zone *zone, const Hedge__V1__Volume *wanted)
{
    struct volume *volume = NULL;
    TAILQ_FOREACH_REVERSE(volume, &zone->volumes, volumes, siblings)
    if (volume->stage == VOLUME_IN_USE && is_same(volume->info, wanted) && gives_access(volume, wanted))
        break;
    return volume;
}

/* So that a reader and a later writer have one filesystem. */
static struct volume *make_writable(struct zone *zone, const Hedge__V1__Volume *wanted)
{
    struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        if (volume->stage == VOLUME_IN_USE && wanted->kind == VOLUME_KIND(SHARED) &&
            wanted->access == VOLUME_ACCESS(WRITE) && is_same(volume->info, wanted) && volume->digest &&
            !volume->has_mounts && volume->can_be_written) {
            volume->info->access = VOLUME_ACCESS(WRITE);
            volume->is_to_be_written = true;
            break;
        }
    return volume;
}

static bool names(const struct container *container, const struct volume *volume)
{
    for (size_t i = 0; i < container->info->n_mounts; i++)
        if (is_same(container->info->mounts[i]->volume, volume->info))
            return true;
    return false;
}

static bool is_named(const struct volume *volume)
{
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &volume->zone->containers, siblings)
        if (names(container, volume))
            return true;
    return false;
}

/* `newcomer` may be NULL. */
static bool is_used_beside(const struct volume *volume, const struct container *newcomer)
{
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &volume->zone->containers, siblings)
        if (container != newcomer && !container_has_exited(container) && names(container, volume))
            return true;
    return false;
}

static struct volume *add(struct zone *zone, const Hedge__V1__Volume *info, struct err *e)
{
    bool taken[SLOT_COUNT] = {false};
    size_t count = 0;
    struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings) {
        count++;
        taken[volume->slot % SLOT_COUNT] = true;
    }
    uint32_t slot =
        info->kind == VOLUME_KIND(DISK) || info->kind == VOLUME_KIND(IMAGE) ? SLOT_FIRST_VOLUME : 0;
    while (slot && slot < SLOT_COUNT && taken[slot])
        slot++;
    if (count >= VOLUMES_MAX || slot == SLOT_COUNT) {
        err_record(e, ENOSPC, "zone %s can have at most %d volumes, and %d that are disks or images",
                   zone->info->name, VOLUMES_MAX, ZONE_DISK_VOLUMES_MAX);
        return NULL;
    }
    volume = volume_new(zone, message_copy(info), ++zone->last_volume);
    volume->slot = slot;
    return records_save_volume(volume, e) < 0 ? NULL : volume;
}

static int claim(struct container *container, Hedge__V1__Mount *mount, struct err *e)
{
    struct zone *zone = container->zone;
    Hedge__V1__Volume *wanted = mount->volume;
    scoped(image_free) struct image image = {0};
    if (wanted->kind == VOLUME_KIND(IMAGE) && images_find(zone->zoned->images, wanted->source, &image, e) < 0)
        return err_wrap(e, "the mount at %.200s", mount->destination);
    if (image.id)
        message_set_text(&wanted->source, image.id);
    struct volume *volume = find(zone, wanted) ?: make_writable(zone, wanted) ?: add(zone, wanted, e);
    if (!volume)
        return -1;
    if (!volume->image_path)
        volume->image_path = pointer_take(image.disk_path);
    if (wanted->kind == VOLUME_KIND(COPY) && !is_used_beside(volume, container))
        volume->digest = 0;
    if (wanted->kind == VOLUME_KIND(MIRROR) || !volume->digest || volume->is_to_be_written) {
        volume->asked++;
        volume->due = true;
    }
    return 0;
}

int volumes_claim(struct container *container, struct err *e)
{
    /* Writers first, since their volumes can serve the readers too. */
    for (int readers = 0; readers <= 1; readers++)
        for (size_t i = 0; i < container->info->n_mounts; i++) {
            Hedge__V1__Mount *mount = container->info->mounts[i];
            if (mount->read_only == readers && claim(container, mount, e) < 0)
                return -1;
        }
    return 0;
}

static bool is_awaited(const struct volume *volume)
{
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &volume->zone->containers, siblings)
        if (container->step < STEP_STARTED && names(container, volume))
            return true;
    return false;
}

/* A slot that the zone may have been shown is not used for another disk, and no device is taken back. */
static bool is_wanted(const struct volume *volume)
{
    Hedge__V1__Volume__Kind kind = volume->info->kind;
    if (volume->extent.size || (volume->slot && volume->refresh) ||
        ((kind == VOLUME_KIND(MEMORY) || kind == VOLUME_KIND(DEVICE)) && volume->digest))
        return true;
    if (volume_is_shared(volume->info))
        return volume->digest ? is_used_beside(volume, NULL) : is_awaited(volume);
    return is_named(volume) && find(volume->zone, volume->info) == volume;
}

void volumes_sweep(struct zone *zone)
{
    struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        if (!is_wanted(volume))
            volume_give_up(volume);
}

bool volumes_hold_image(const struct zone *zone, const char *id)
{
    const struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        if (volume->info->kind == VOLUME_KIND(IMAGE) && text_equal(volume->info->source, id))
            return true;
    return false;
}

void volumes_adopt(struct zone *zone)
{
    struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        volume->due = volume->info->kind == VOLUME_KIND(MIRROR);
    volumes_sweep(zone);
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        if (volume->stage == VOLUME_IN_USE && volume->info->kind == VOLUME_KIND(SHARED) && volume->digest)
            sharing_watch_server(volume);
}

static int is_ready(const struct volume *volume, const Hedge__V1__Mount *mount, struct err *e)
{
    if (!volume)
        return err_set(e, ESRCH, "the zone has let go of it");
    if (volume->served != volume->asked)
        return 0;
    if (volume->failure)
        return err_set(e, volume->failure->code, "%s", volume->failure->text);
    return volume->is_file && *mount->sub_path ? err_set(e, ENOTDIR, "a file has no sub-path") : 1;
}

/* It was to share a volume, which has turned out to have mounts below it. */
static int claim_again(struct container *container, Hedge__V1__Mount *mount, struct err *e)
{
    if (mount->volume->access != VOLUME_ACCESS(READ_TOP) || find(container->zone, mount->volume))
        return 0;
    zone_changed(container->zone);
    return claim(container, mount, e) < 0 ? -1 : records_save_zone(container->zone, e);
}

int volumes_are_ready(struct container *container, struct err *e)
{
    int all_ready = 1;
    for (size_t i = 0; i < container->info->n_mounts; i++) {
        Hedge__V1__Mount *mount = container->info->mounts[i];
        int ready = claim_again(container, mount, e) < 0
                        ? -1
                        : is_ready(find(container->zone, mount->volume), mount, e);
        if (ready < 0)
            return err_wrap(e, "mount %.300s at %.200s", mount->volume->source, mount->destination);
        all_ready &= ready;
    }
    return all_ready;
}

Hedge__Idm__Mount *volumes_mount_for_zone(struct zone *zone, const Hedge__V1__Mount *mount)
{
    const struct volume *volume = find(zone, mount->volume);
    Hedge__Idm__Mount converted = HEDGE__IDM__MOUNT__INIT;
    converted.volume = volume ? volume->number : 0;
    converted.sub_path = volume && volume->is_file ? SNAPSHOT_FILE_NAME : mount->sub_path;
    converted.destination = mount->destination;
    /* The zone sees one filesystem, so which of its parts can be written is left to the server. */
    bool has_writable_parts = volume && volume->has_mounts && volume->info->access == VOLUME_ACCESS(READ_TOP);
    converted.read_only =
        mount->read_only && !(has_writable_parts && mount->volume->access == VOLUME_ACCESS(READ_TOP));
    return message_copy(&converted);
}
