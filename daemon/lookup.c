#include "daemon/lookup.h"

#include "daemon/quarantine.h"
#include "lib/text.h"

struct zone *lookup_by_id(struct zoned *zoned, const char *id)
{
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        if (strcasecmp(zone->info->id, id) == 0)
            break;
    return zone;
}

struct zone *lookup_by_name(struct zoned *zoned, const char *name)
{
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        if (!zone->warmth.is_warm && text_equal(zone->info->name, name))
            break;
    return zone;
}

struct container *lookup_in_zone(struct zone *zone, const char *name)
{
    struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        if (text_equal(container->info->name, name))
            break;
    return container;
}

static int lookup_zone(struct zoned *zoned, const char *text, struct zone **found, struct err *e)
{
    if (((*found = lookup_by_id(zoned, text)) && !(*found)->warmth.is_warm) ||
        (*found = lookup_by_name(zoned, text)))
        return 0;
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        if (!*text || zone->warmth.is_warm || strncasecmp(zone->info->id, text, strlen(text)) != 0)
            continue;
        if (*found)
            return err_set(e, EINVAL, "the ids of several zones start with %s", text);
        *found = zone;
    }
    return *found ? 0 : err_set(e, ENOENT, "no such zone: %.100s", text);
}

int lookup_target(struct zoned *zoned, const char *text, struct target *target, struct err *e)
{
    const char *slash = strchrnul(text, '/');
    scoped_free char *zone = xstrndup(text, (size_t)(slash - text));
    if (lookup_zone(zoned, zone, &target->zone, e) < 0)
        return -1;
    target->container = *slash ? lookup_in_zone(target->zone, slash + 1) : NULL;
    return *slash && !target->container ? err_set(e, ENOENT, "no such container: %.200s", text) : 0;
}

struct container *lookup_container(struct zoned *zoned, const char *text, struct err *e)
{
    struct target target;
    if (lookup_target(zoned, text, &target, e) < 0)
        return NULL;
    struct container *container = target.container ?: TAILQ_FIRST(&target.zone->containers);
    if (!container)
        err_record(e, ENOENT, "zone %s has no containers", target.zone->info->name);
    return container;
}

struct zone *lookup_whole_zone(struct zoned *zoned, const char *text, struct err *e)
{
    struct target target;
    if (lookup_target(zoned, text, &target, e) < 0)
        return NULL;
    if (target.container)
        err_record(e, EINVAL, "%.200s is a container, not a zone", text);
    return target.container ? NULL : target.zone;
}

int zone_check_running(const struct zone *zone, struct err *e)
{
    if (quarantine_check(zone, e) < 0)
        return -1;
    if (zone->info->state == ZONE_STATE(UNRESPONSIVE))
        return err_set(e, ETIMEDOUT, "zone %s is unresponsive", zone->info->name);
    return zone_is_live(zone) ? 0 : err_set(e, ESRCH, "zone %s is not running", zone->info->name);
}

int container_check_running(const struct container *container, struct err *e)
{
    const struct zone *zone = container->zone;
    const char *name = container->info->name;
    if (container->info->state == CONTAINER_STATE(STARTING))
        return err_set(e, EBUSY, "container %s/%s is not running yet", zone->info->name, name);
    if (container_has_exited(container) || !zone_is_live(zone))
        return err_set(e, ESRCH, "container %s/%s is not running", zone->info->name, name);
    return zone_check_running(zone, e);
}
