#include "daemon/volume/parcels.h"

#include <limits.h>
#include <string.h>

#include "lib/message.h"

/* A small zone has to hold a message several times over. Only the paths to keep can take more than this. */
#define PARCEL_SIZE (256 * KIB)

enum {
    ENTRY_OVERHEAD = 64, /* its numbers and tags */
    KEPT_OVERHEAD = 4,
    /* With this much room left, any link fits, and a useful part of any file. */
    ROOM_LEAST = 2 * PATH_MAX + ENTRY_OVERHEAD,
};

static Hedge__Idm__Attributes attributes_for_zone(struct attributes attributes)
{
    Hedge__Idm__Attributes converted = HEDGE__IDM__ATTRIBUTES__INIT;
    converted.mode = attributes.mode;
    converted.uid = attributes.uid;
    converted.gid = attributes.gid;
    return converted;
}

/* Returns the room that is left. */
static size_t add_piece(struct parcels *parcels, Hedge__Idm__Volume *parcel, size_t room)
{
    const struct snapshot_entry *entry = &parcels->snapshot->entries[parcels->next_entry];
    room -= strlen(entry->path) + ENTRY_OVERHEAD;
    Hedge__Idm__Attributes attributes = attributes_for_zone(entry->attributes);
    Hedge__Idm__Entry piece = HEDGE__IDM__ENTRY__INIT;
    piece.kind = entry->kind;
    piece.path = entry->path;
    piece.attributes = &attributes;
    piece.data.data = entry->data + parcels->offset;
    piece.data.len = MIN(entry->size - parcels->offset, room);
    piece.offset = parcels->offset;
    piece.size = entry->kind == ENTRY_KIND(FILE) ? entry->size : 0;
    if (powerof2(parcel->n_entries + 1))
        parcel->entries = xreallocarray(parcel->entries, 2 * parcel->n_entries + 1, sizeof(void *));
    parcel->entries[parcel->n_entries++] = message_copy(&piece);
    if ((parcels->offset += piece.data.len) == entry->size) {
        parcels->next_entry++;
        parcels->offset = 0;
    }
    return room - piece.data.len;
}

static size_t size_of_kept(const struct snapshot *snapshot)
{
    size_t size = 0;
    for (size_t i = 0; i < snapshot->count; i++)
        size += strlen(snapshot->entries[i].path) + KEPT_OVERHEAD;
    return size;
}

Hedge__Idm__Volume *parcels_next(struct parcels *parcels, const Hedge__Idm__Volume *base)
{
    const struct snapshot *snapshot = parcels->snapshot;
    Hedge__Idm__Volume *parcel = message_copy(base);
    Hedge__Idm__Attributes root = attributes_for_zone(snapshot->root);
    parcel->root = message_copy(&root);
    size_t room = PARCEL_SIZE;
    while (parcels->next_entry < snapshot->count && room >= ROOM_LEAST)
        room = add_piece(parcels, parcel, room);
    parcels->done = parcels->next_entry == snapshot->count &&
                    (!parcels->prunes || parcel->n_entries == 0 || size_of_kept(snapshot) <= room);
    if (!parcels->done || !parcels->prunes)
        return parcel;
    parcel->prune = true;
    parcel->kept = snapshot->count ? xcalloc(snapshot->count, sizeof(void *)) : NULL;
    for (; parcel->n_kept < snapshot->count; parcel->n_kept++)
        parcel->kept[parcel->n_kept] = xstrdup(snapshot->entries[parcel->n_kept].path);
    return parcel;
}
