#include "daemon/create.h"

#include <signal.h>
#include <stdio.h>

#include "daemon/events.h"
#include "daemon/job.h"
#include "daemon/life.h"
#include "daemon/lookup.h"
#include "daemon/network/network.h"
#include "daemon/process.h"
#include "daemon/records.h"
#include "lib/db.h"
#include "lib/message.h"
#include "lib/signals.h"
#include "lib/text.h"
#include "lib/units.h"

enum { CPU_MILLIS_LEAST = 10, ZONE_CPUS_MAX = 32 };
#define ZONE_MEMORY_LEAST (48 * MIB)
#define CONTAINER_MEMORY_LEAST (4 * MIB)

static int check_zone_size(struct zoned *zoned, const Hedge__V1__Zone *info, struct err *e)
{
    struct xen_host host;
    if (xen_host_info(zoned->xen, &host, e) < 0)
        return -1;
    if (info->memory_bytes < ZONE_MEMORY_LEAST)
        return err_set(e, EINVAL, "%s is too little memory: a zone needs at least %s",
                       size_format(info->memory_bytes).text, size_format(ZONE_MEMORY_LEAST).text);
    if (info->memory_bytes > host.total_memory)
        return err_set(e, ENOMEM, "not enough memory: %s is wanted and the node has %s free",
                       size_format(info->memory_bytes).text, size_format(host.free_memory).text);
    uint32_t most = MIN(host.cpus, ZONE_CPUS_MAX);
    if (info->cpu_millis < CPU_MILLIS_LEAST || info->cpu_millis > most * 1000)
        return err_set(e, EINVAL, "a zone on this node can have from 0.01 to %u CPUs, not %g", most,
                       info->cpu_millis / 1000.0);
    return 0;
}

/* Each warden has a user of its own. The first of the range is the image helper's. */
static int choose_uid(struct zoned *zoned, uint32_t *uid, struct err *e)
{
    bool taken[ZONES_MAX] = {false};
    uint64_t first = zoned->settings.zones.first_uid + 1;
    size_t count = 0, free_index = 0;
    const struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        count++;
        if (zone->uid - first < ZONES_MAX)
            taken[zone->uid - first] = true;
    }
    if (count >= ZONES_MAX)
        return err_set(e, ENOSPC, "the node has reached its limit of %d zones; remove some", ZONES_MAX);
    while (taken[free_index])
        free_index++;
    *uid = (uint32_t)(first + free_index);
    return 0;
}

static struct zone *new_zone(struct zoned *zoned, const Hedge__V1__RunRequest *request,
                             const char **missing_image, struct err *e)
{
    const struct settings *settings = &zoned->settings;
    struct uuid uuid = uuid_random();
    struct uuid_text id = uuid_format(&uuid);
    char made_up_name[16];
    snprintf(made_up_name, sizeof made_up_name, "zone-%.8s", id.text);

    Hedge__V1__Zone info = HEDGE__V1__ZONE__INIT;
    info.id = id.text;
    info.name = *request->name ? request->name : made_up_name;
    info.memory_bytes = request->memory_bytes ?: settings->zones.memory;
    info.cpu_millis = request->cpu_millis ?: (uint32_t)settings->zones.cpus * 1000;
    info.kernel = *request->kernel ? request->kernel : settings->zones.kernel;
    info.hostname = info.name;
    info.network = request->network;
    info.auto_remove = request->auto_remove;
    info.created_at = realtime_ns();

    const struct zone *namesake = lookup_by_name(zoned, info.name);
    uint32_t uid = 0;
    struct kernel kernel;
    if (namesake) {
        err_record(e, EEXIST, "the name %s is already in use by zone %s", info.name, namesake->info->id);
        return NULL;
    }
    if (network_check(info.network, e) < 0 || check_zone_size(zoned, &info, e) < 0 ||
        choose_uid(zoned, &uid, e) < 0)
        return NULL;
    if (images_find_kernel(zoned->images, info.kernel, &kernel, e) < 0) {
        /* In a registry, our kernel's name is somebody else's. */
        if (e->code == ENOENT && text_equal(info.kernel, BUILTIN_KERNEL))
            err_record(e, ENOENT,
                       "the built-in kernel %s is missing; import /usr/share/hedge/kernel.tar again",
                       info.kernel);
        else if (e->code == ENOENT)
            *missing_image = info.kernel;
        return NULL;
    }
    info.memory_bytes = roundup(info.memory_bytes, MIB);
    info.kernel_id = kernel.id;
    info.kernel_version = kernel.version;
    struct zone *zone = zone_new(zoned, message_copy(&info));
    zone->kernel = kernel;
    zone->uid = uid;
    zone->heartbeat_ms = (uint32_t)settings->heartbeat.interval;
    return zone;
}

static int check_joining(struct zone *zone, const Hedge__V1__RunRequest *request, struct err *e)
{
    const Hedge__V1__Zone *info = zone->info;
    if (info->state != ZONE_STATE(RUNNING) || zone->closed || zone->execs_waited_for)
        return err_set(e, ESRCH, "zone %s is %s", info->name,
                       info->state == ZONE_STATE(UNRESPONSIVE) ? "unresponsive" : "not running");
    if (*request->kernel)
        return err_set(e, EINVAL, "a container cannot choose the kernel of a zone that already runs");
    if (request->network)
        return err_set(e, EINVAL, "a container cannot choose the network of a zone that already runs");
    if (lookup_in_zone(zone, request->name))
        return err_set(e, EEXIST, "the name %s is already in use in zone %s", request->name, info->name);
    if (request->memory_bytes &&
        (request->memory_bytes < CONTAINER_MEMORY_LEAST || request->memory_bytes > info->memory_bytes))
        return err_set(e, EINVAL, "the memory of a container in zone %s can be from %s to %s", info->name,
                       size_format(CONTAINER_MEMORY_LEAST).text, size_format(info->memory_bytes).text);
    if (request->cpu_millis &&
        (request->cpu_millis < CPU_MILLIS_LEAST || request->cpu_millis > info->cpu_millis))
        return err_set(e, EINVAL, "a container in zone %s can have from 0.01 to %g CPUs", info->name,
                       info->cpu_millis / 1000.0);
    return 0;
}

static struct zone *joined_zone(struct zoned *zoned, const Hedge__V1__RunRequest *request, struct err *e)
{
    struct target target;
    if (lookup_target(zoned, request->zone, &target, e) < 0 || check_joining(target.zone, request, e) < 0)
        return NULL;
    return target.zone;
}

static int choose_slot(const struct zone *zone, uint32_t *slot, struct err *e)
{
    bool taken[SLOT_COUNT] = {false};
    size_t count = 0;
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings) {
        count++;
        taken[container->slot % SLOT_COUNT] = true;
    }
    if (count >= CONTAINERS_KEPT_MAX)
        return err_set(e, ENOSPC, "zone %s keeps at most %d containers; remove some that have exited",
                       zone->info->name, CONTAINERS_KEPT_MAX);
    for (*slot = SLOT_FIRST_CONTAINER; *slot < SLOT_COUNT; ++*slot)
        if (!taken[*slot])
            return 0;
    return err_set(e, ENOSPC, "zone %s runs its limit of %d containers", zone->info->name,
                   ZONE_CONTAINERS_MAX);
}

static int describe_container(const Hedge__V1__RunRequest *request, const struct image *image,
                              Hedge__V1__Container *info, struct err *e)
{
    int stop_signal = SIGTERM;
    if (*image->stop_signal && signal_parse(image->stop_signal, &stop_signal, e) < 0)
        return err_wrap(e, "the stop signal of image %s", request->image);
    info->stop_signal = (uint32_t)stop_signal;
    info->image = request->image;
    info->image_id = image->id;
    info->privileged = request->privileged;
    info->created_at = realtime_ns();
    info->name = "main";
    if (*request->zone) {
        info->name = request->name;
        info->memory_limit = request->memory_bytes;
        info->cpu_limit_millis = request->cpu_millis;
        info->auto_remove = request->auto_remove;
    }
    info->process = process_for_run(request, image, e);
    return info->process ? 0 : -1;
}

static int record(const struct container *container, struct err *e)
{
    sqlite3 *db = container->zone->zoned->db;
    if (db_run(db, e, "BEGIN") < 0)
        return -1;
    return db_end(db, records_save_zone(container->zone, e) < 0 ? -1 : records_save_container(container, e),
                  e);
}

static struct container *add_container(struct zone *zone, Hedge__V1__Container info,
                                       const struct image *image, struct err *e)
{
    uint32_t slot = 0;
    if (choose_slot(zone, &slot, e) < 0)
        return NULL;
    char made_up_name[16];
    do
        snprintf(made_up_name, sizeof made_up_name, "c%u", ++zone->last_container);
    while (!*info.name && lookup_in_zone(zone, made_up_name));
    info.name = *info.name ? info.name : made_up_name;
    struct container *container = container_new(zone, message_copy(&info), zone->last_container);
    container->slot = slot;
    container->image_path = xstrdup(image->disk_path);
    if (record(container, e) < 0) {
        container_unlist(container);
        return NULL;
    }
    container_set_deadline(container);
    zone_changed(zone);
    return container;
}

struct container *create_for_run(struct zoned *zoned, const Hedge__V1__RunRequest *request,
                                 const char **missing_image, struct err *e)
{
    *missing_image = NULL;
    if (*request->name && name_check(request->name, e) < 0)
        return NULL;
    scoped(image_free) struct image image = {0};
    if (images_find(zoned->images, request->image, &image, e) < 0) {
        *missing_image = e->code == ENOENT ? request->image : NULL;
        return NULL;
    }
    Hedge__V1__Container info = HEDGE__V1__CONTAINER__INIT;
    if (describe_container(request, &image, &info, e) < 0)
        return NULL;
    scoped_message Hedge__V1__Process *process = info.process;

    bool joining = *request->zone;
    struct zone *zone = joining ? joined_zone(zoned, request, e) : new_zone(zoned, request, missing_image, e);
    struct container *container = zone ? add_container(zone, info, &image, e) : NULL;
    if (joining || !zone)
        return container;
    if (!container) {
        zone_unlist(zone);
        return NULL;
    }
    events_emit_zone(zone, "zone.create", "");
    struct err failure;
    if (zone_open_directory(zone, &failure) < 0)
        zone_fail(zone, &failure);
    return container;
}
