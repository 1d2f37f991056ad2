/* The volumes of a zone that has come from elsewhere. */
#include <fcntl.h>
#include <stdio.h>

#include "daemon/records.h"
#include "daemon/volume/disk-file.h"
#include "daemon/volume/volumes.h"
#include "lib/message.h"
#include "lib/text.h"

char *volume_disk_path(const struct volume *volume)
{
    scoped_free char *own =
        xasprintf(DISK_OWN_DIRECTORY "/" DISK_FILE_NAME, volume->zone->directory, volume->number);
    return access(own, F_OK) == 0 ? pointer_take(own) : xasprintf("%s/" DISK_FILE_NAME, volume->info->source);
}

static bool is_source_of(const struct volume *volume, const Hedge__V1__Volume *named)
{
    return named->kind == volume->info->kind && text_equal(named->source, volume->info->source);
}

void volume_change_source(struct volume *volume, const char *source)
{
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &volume->zone->containers, siblings)
        for (size_t i = 0; i < container->info->n_mounts; i++)
            if (is_source_of(volume, container->info->mounts[i]->volume))
                message_set_text(&container->info->mounts[i]->volume->source, source);
    message_set_text(&volume->info->source, source);
}

static void follow(struct zone *zone, const Hedge__V1__Volume *was, const char *source)
{
    struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        if (volume->stage == VOLUME_IN_USE && is_source_of(volume, was))
            break;
    if (!volume || text_equal(volume->info->source, source))
        return;
    /* Its owner measures it there. On another filesystem it stays where it is. */
    if (volume->info->kind == VOLUME_KIND(DISK)) {
        scoped_free char *from = volume_disk_path(volume), *to = xasprintf("%s/" DISK_FILE_NAME, source);
        renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE);
    }
    volume_change_source(volume, source);
    volume->due |= volume->info->kind == VOLUME_KIND(MIRROR);
    records_note_volume(volume);
}

void volumes_follow(struct container *container, Hedge__V1__Mount *const *mounts, size_t count)
{
    for (size_t i = 0; i < container->info->n_mounts; i++) {
        const Hedge__V1__Mount *was = container->info->mounts[i];
        for (size_t j = 0; j < count && was->volume->kind <= VOLUME_KIND(MEMORY); j++)
            if (text_equal(mounts[j]->destination, was->destination) &&
                mounts[j]->volume->kind == was->volume->kind)
                follow(container->zone, was->volume, mounts[j]->volume->source);
    }
    const struct container *each = NULL;
    TAILQ_FOREACH (each, &container->zone->containers, siblings)
        records_note_container(each);
    zone_changed(container->zone);
}
