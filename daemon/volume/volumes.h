/* A zone's volumes: docs/volumes.md. They follow from the mounts of its containers. */
#pragma once

#include "daemon/volume/watcher.h"
#include "daemon/zone.h"

#define VOLUME_KIND(name) HEDGE__V1__VOLUME__KIND__##name
#define VOLUME_ACCESS(name) HEDGE__V1__VOLUME__ACCESS__##name

enum { VOLUMES_MAX = 1024 }; /* in one zone */
enum { DIGEST_UNREAD = 1 };  /* for a volume that the zone has, and that zoned does not read */

struct volume {
    TAILQ_ENTRY(volume) siblings;
    struct zone *zone;

    /* Stored. */
    Hedge__V1__Volume *info;
    uint32_t number, slot; /* only a DISK or an IMAGE has a slot */
    struct extent extent;  /* empty until its disk is in the slot */
    bool is_file;
    bool has_mounts, can_be_written; /* of a shared one, once it has been opened */
    uint64_t digest;                 /* of the snapshot that the zone has; 0 if that is unknown */

    /* A container starts once `served` has caught up with `asked`. */
    unsigned asked, served;
    bool due;            /* a refresh is to begin */
    struct err *failure; /* of the last one */
    struct refresh *refresh;
    struct watcher watcher;
    bool is_polled;
    struct timer *delay;
    char *image_path;

    /* If it is shared. */
    struct sharing *sharing;
    sd_event_source *server_watch;
    bool is_to_be_written;
    uint64_t refusals; /* as its server last had them */

    enum { VOLUME_IN_USE, VOLUME_UNWANTED, VOLUME_UNMOUNTED } stage;
    struct connection *drop_call;
};

/* Takes over `info`, and lists the volume. */
struct volume *volume_new(struct zone *zone, Hedge__V1__Volume *info, uint32_t number);

static inline bool volume_is_shared(const Hedge__V1__Volume *info)
{
    return info->kind == VOLUME_KIND(SHARED) || info->kind == VOLUME_KIND(DEVICE);
}

/* Ends a refresh, or the sharing, that began when `asked` was `serving`. */
void volume_served(struct volume *volume, unsigned serving, const struct err *failure);

/* For a new container: records the volumes that the zone lacks, and has them all brought up to date. Also
 * after a failure, volumes_sweep lets go of them once the container is unlisted. */
int volumes_claim(struct container *container, struct err *e);
void volumes_sweep(struct zone *zone);

bool volumes_hold_image(const struct zone *zone, const char *id);

/* For a zone that an earlier zoned ran. */
void volumes_adopt(struct zone *zone);

/* Returns 1 when the zone has all of the container's volumes, 0 until then, or -1. */
int volumes_are_ready(struct container *container, struct err *e);

/* Once they are ready. The caller frees the result. */
never_null Hedge__Idm__Mount *volumes_mount_for_zone(struct zone *zone, const Hedge__V1__Mount *mount);

/* sources.c. The first is where a DISK's file is: in its source, unless it came with the zone. */
never_null char *volume_disk_path(const struct volume *volume);
void volume_change_source(struct volume *volume, const char *source);

/* For a container that has a new owner, whose volumes at the same destinations have other sources. */
void volumes_follow(struct container *container, Hedge__V1__Mount *const *mounts, size_t count);

/* The rest is in volume-life.c. */
void volumes_advance(struct zone *zone);
void volume_give_up(struct volume *volume);

/* For a zone with nothing left to run: has it unmount its disks, and returns true until it has. */
bool volumes_close_disks(struct zone *zone);

/* For a zone whose domain and disks are gone. */
void volumes_end(struct zone *zone);
