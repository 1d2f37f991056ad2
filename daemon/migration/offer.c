#include "daemon/migration/offer.h"

#include "daemon/checkpoint/manifest.h"
#include "daemon/volume/volumes.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"

/* For what its balloon had begun to take. */
#define MEMORY_MARGIN (4 * MIB)

int offer_measure(const struct zone *zone, Hedge__Migration__Preparation *needs, struct err *e)
{
    struct xen_domain domain;
    if (xen_find_domain(zone->zoned->xen, zone->info->domain, &domain, e) < 0)
        return -1;
    hedge__migration__preparation__init(needs);
    needs->memory_bytes = zone->info->elastic ? roundup(domain.memory, MIB) + MEMORY_MARGIN
                                              : MAX(domain.memory / MIB * MIB, zone->info->memory_bytes);
    needs->paging_bytes = xen_paging_memory(zone->zoned->xen, domain.id);
    return 0;
}

/* Without what may change on the way. A mirror is sent anew from the target's own source. */
static Hedge__Checkpoint__Manifest *describe_lasting(const struct zone *zone, struct err *e)
{
    scoped(contents_free) struct contents contents = {0};
    if (manifest_describe(zone, &contents, e) < 0)
        return NULL;
    Hedge__Checkpoint__Manifest manifest = *contents.manifest;
    Hedge__V1__Zone info = *manifest.zone;
    manifest.zone = &info, manifest.n_files = 0;
    info.migration = NULL, info.sleep = NULL, info.pin = NULL, info.grant = NULL;
    info.n_numa_node = 0;
    for (size_t i = 0; i < manifest.n_volumes; i++)
        if (manifest.volumes[i]->info->kind == VOLUME_KIND(MIRROR))
            manifest.volumes[i]->digest = 0;
    return message_copy(&manifest);
}

static void add_image(Hedge__Migration__Offer *offer, char *id)
{
    for (size_t i = 0; i < offer->n_images; i++)
        if (text_equal(offer->images[i]->id, id))
            return;
    Hedge__Migration__Image image = HEDGE__MIGRATION__IMAGE__INIT;
    image.id = id;
    offer->images = xreallocarray(offer->images, offer->n_images + 1, sizeof(void *));
    offer->images[offer->n_images++] = message_copy(&image);
}

Hedge__Migration__Offer *offer_describe(const struct zone *zone, char *token, struct err *e)
{
    Hedge__Migration__Preparation needs;
    Hedge__Migration__Offer start = HEDGE__MIGRATION__OFFER__INIT;
    start.id = zone->info->migration->id, start.token = token, start.address = zone->info->kept_address;
    scoped_message Hedge__Migration__Offer *offer = message_copy(&start);
    Hedge__Checkpoint__Manifest *manifest = offer->manifest = describe_lasting(zone, e);
    if (!manifest || offer_measure(zone, &needs, e) < 0)
        return NULL;
    Hedge__V1__Sleep sleep = HEDGE__V1__SLEEP__INIT;
    sleep.memory_bytes = needs.memory_bytes, sleep.counter_khz = xen_counter_khz(zone->zoned->xen);
    manifest->zone->sleep = message_copy(&sleep);
    if (manifest->uses_kernel_image)
        add_image(offer, zone->info->kernel_id);
    for (size_t i = 0; i < manifest->n_containers; i++)
        if (manifest->containers[i]->slot)
            add_image(offer, manifest->containers[i]->info->image_id);
    for (size_t i = 0; i < manifest->n_volumes; i++)
        if (manifest->volumes[i]->info->kind == VOLUME_KIND(IMAGE))
            add_image(offer, manifest->volumes[i]->info->source);
    return pointer_take(offer);
}

int offer_check(const Hedge__Migration__Offer *offer, const struct zone *zone, struct err *e)
{
    scoped_message Hedge__Checkpoint__Manifest *now = describe_lasting(zone, e);
    if (!now)
        return -1;
    now->zone->sleep = message_copy(offer->manifest->zone->sleep);
    return message_equal(now, offer->manifest)
               ? 0
               : err_set(e, EAGAIN, "its containers, volumes, limits or rules have changed meanwhile");
}
