#include "daemon/create.h"

#include <signal.h>
#include <stdio.h>

#include "daemon/job.h"
#include "daemon/life.h"
#include "daemon/lookup.h"
#include "daemon/process.h"
#include "daemon/quarantine.h"
#include "daemon/records.h"
#include "daemon/request.h"
#include "daemon/resources/resources.h"
#include "daemon/restart.h"
#include "daemon/volume/volumes.h"
#include "lib/db.h"
#include "lib/message.h"
#include "lib/signals.h"
#include "lib/units.h"
#include "lib/zone-limits.h"

#define CONTAINER_MEMORY_LEAST (4 * MIB)

/* With this, the request that starts a container fits one IDM message. */
#define DESCRIPTION_SIZE_MAX (1000 * KIB)

int create_check_limits(const struct zone *zone, uint64_t memory_bytes, uint32_t cpu_millis, struct err *e)
{
    const Hedge__V1__Zone *info = zone->info;
    if (memory_bytes && (memory_bytes < CONTAINER_MEMORY_LEAST || memory_bytes > info->memory_bytes))
        return err_set(e, EINVAL, "the memory of a container in zone %s can be from %s to %s", info->name,
                       size_format(CONTAINER_MEMORY_LEAST).text, size_format(info->memory_bytes).text);
    if (cpu_millis && (cpu_millis < CPU_MILLIS_LEAST || cpu_millis > info->cpu_millis))
        return err_set(e, EINVAL, "a container in zone %s can have from 0.01 to %g CPUs", info->name,
                       info->cpu_millis / 1000.0);
    return 0;
}

static int check_joining(struct zone *zone, const Hedge__V1__RunRequest *request, struct err *e)
{
    const Hedge__V1__Zone *info = zone->info;
    if (quarantine_check(zone, e) < 0)
        return -1;
    if (info->state != ZONE_STATE(RUNNING) || zone->closed || zone->winding_down)
        return err_set(e, ESRCH, "zone %s is %s", info->name,
                       info->state == ZONE_STATE(UNRESPONSIVE) ? "unresponsive" : "not running");
    if (*request->kernel || *request->mode)
        return err_set(e, EINVAL, "a container cannot choose the %s of a zone that already runs",
                       *request->kernel ? "kernel" : "mode");
    if (request->network || request->dialling)
        return err_set(e, EINVAL, "a container cannot choose the network of a zone that already runs");
    if (request->n_devices || request->is_driver || *request->gpu_share)
        return err_set(e, EINVAL, "a zone that already runs cannot be given a device");
    if (request->sleep_after_ms)
        return err_set(e, EINVAL, "a container cannot choose when a zone that already runs is to sleep");
    if (lookup_in_zone(zone, request->name))
        return err_set(e, EEXIST, "the name %s is already in use in zone %s", request->name, info->name);
    return create_check_limits(zone, request->memory_bytes, request->cpu_millis, e);
}

static struct zone *own_zone(struct zoned *zoned, const Hedge__V1__RunRequest *run,
                             const char **missing_image, struct err *e)
{
    Hedge__V1__CreateRequest request = HEDGE__V1__CREATE_REQUEST__INIT;
    request.name = run->name;
    request.memory_bytes = run->memory_bytes;
    request.cpu_millis = run->cpu_millis;
    request.kernel = run->kernel;
    request.mode = run->mode;
    request.network = run->network;
    request.dialling = run->dialling;
    request.devices = run->devices, request.n_devices = run->n_devices;
    request.sleep_after_ms = run->sleep_after_ms;
    request.is_driver = run->is_driver, request.is_wiper = run->is_wiper;
    request.gpu_share = run->gpu_share, request.serves_gpu = run->serves_gpu;
    struct zone *zone = create_zone(zoned, &request, missing_image, e);
    if (!zone)
        return NULL;
    zone->info->auto_remove = run->auto_remove;
    if (run->restart && run->restart->policy) {
        Hedge__V1__Restart restart = HEDGE__V1__RESTART__INIT;
        restart.policy = run->restart->policy;
        restart.most = run->restart->most;
        zone->info->restart = message_copy(&restart);
    }
    return zone;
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
    for (*slot = SLOT_FIRST_CONTAINER; *slot < SLOT_FIRST_VOLUME; ++*slot)
        if (!taken[*slot])
            return 0;
    return err_set(e, ENOSPC, "zone %s runs its limit of %d containers", zone->info->name,
                   ZONE_CONTAINERS_MAX);
}

static int describe_container(const Hedge__V1__RunRequest *request, const struct image *image,
                              Hedge__V1__Container *info, struct err *e)
{
    if (request->stop_signal >= NSIG)
        return err_set(e, EINVAL, "the stop signal %u is not a signal", request->stop_signal);
    if (request->memory_bytes && request->memory_request_bytes > request->memory_bytes)
        return err_set(e, EINVAL, "a memory reservation of %s is over the limit of %s",
                       size_format(request->memory_request_bytes).text,
                       size_format(request->memory_bytes).text);
    if (request_check_mounts(request->mounts, request->n_mounts, e) < 0 ||
        (request->confinement && request_check_confinement(request->confinement, e) < 0))
        return -1;
    int stop_signal = (int)request->stop_signal ?: SIGTERM;
    if (!request->stop_signal && *image->stop_signal && signal_parse(image->stop_signal, &stop_signal, e) < 0)
        return err_wrap(e, "the stop signal of image %s", request->image);
    info->stop_signal = (uint32_t)stop_signal;
    info->image = request->image;
    info->image_id = image->id;
    info->privileged = request->privileged;
    info->mounts = request->mounts, info->n_mounts = request->n_mounts;
    info->confinement = request->confinement;
    info->memory_request_bytes = request->memory_request_bytes;
    info->keep_unread_output = request->keep_unread_output;
    info->created_at = realtime_ns();
    info->name = FIRST_CONTAINER;
    if (*request->zone) {
        info->name = request->name;
        info->memory_limit = request->memory_bytes;
        info->cpu_limit_millis = request->cpu_millis;
        info->auto_remove = request->auto_remove;
    }
    info->process = process_for_run(request, image, e);
    return info->process ? 0 : -1;
}

static int record(struct container *container, struct err *e)
{
    struct zone *zone = container->zone;
    if (db_run(zone->zoned->db, e, "BEGIN") < 0)
        return -1;
    /* A new zone's row has to be there before its volumes', and they change it again. */
    bool failed =
        records_save_zone(zone, e) < 0 ||
        (container->info->n_mounts && (volumes_claim(container, e) < 0 || records_save_zone(zone, e) < 0)) ||
        records_save_container(container, e) < 0;
    return db_end(zone->zoned->db, failed ? -1 : 0, e);
}

static int find_process_target(struct zone *zone, const Hedge__V1__Confinement *confinement, uint32_t *number,
                               struct err *e)
{
    if (!confinement || !*confinement->process_target)
        return 0;
    const struct container *target = lookup_in_zone(zone, confinement->process_target);
    if (!target)
        return err_set(e, ENOENT, "zone %s has no container %.100s to share processes with", zone->info->name,
                       confinement->process_target);
    *number = target->number;
    return container_check_running(target, e) < 0 ? err_wrap(e, "share processes") : 0;
}

static int check_sleeper(const struct zone *zone, const Hedge__V1__Container *info, struct err *e)
{
    for (size_t i = 0; zone->info->sleep_after_ms && i < info->n_mounts; i++)
        if (info->mounts[i]->volume->kind == VOLUME_KIND(SHARED))
            return err_set(e, ENOTSUP, "a zone that is to sleep cannot share %.300s with the node",
                           info->mounts[i]->volume->source);
    return 0;
}

static struct container *add_container(struct zone *zone, Hedge__V1__Container info,
                                       const struct image *image, struct err *e)
{
    uint32_t slot = 0, process_target = 0;
    if (check_sleeper(zone, &info, e) < 0 || choose_slot(zone, &slot, e) < 0 ||
        resources_check_request(zone, info.memory_request_bytes, e) < 0 ||
        find_process_target(zone, info.confinement, &process_target, e) < 0)
        return NULL;
    char made_up_name[16];
    do
        snprintf(made_up_name, sizeof made_up_name, "c%u", ++zone->last_container);
    while (!*info.name && lookup_in_zone(zone, made_up_name));
    info.name = *info.name ? info.name : made_up_name;
    struct container *container = container_new(zone, message_copy(&info), zone->last_container);
    container->slot = slot;
    container->process_target = process_target;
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
    if ((*request->name && name_check(request->name, e) < 0) || restart_check_request(request, e) < 0)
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
    if (protobuf_c_message_get_packed_size(&info.base) > DESCRIPTION_SIZE_MAX) {
        err_record(e, E2BIG, "the command, its environment, mounts and confinement are over the limit of %s",
                   size_format(DESCRIPTION_SIZE_MAX).text);
        return NULL;
    }

    bool joining = *request->zone;
    struct zone *zone = joining ? joined_zone(zoned, request, e) : own_zone(zoned, request, missing_image, e);
    struct container *container = zone ? add_container(zone, info, &image, e) : NULL;
    if (joining || !zone)
        return container;
    if (container)
        create_launch(zone);
    else
        create_abandon(zone);
    return container;
}

struct container *create_heir(struct zoned *zoned, const Hedge__V1__RunRequest *request, struct err *e)
{
    struct zone *zone = lookup_whole_zone(zoned, request->zone, e);
    if (!zone || zone_check_running(zone, e) < 0 ||
        request_check_mounts(request->mounts, request->n_mounts, e) < 0)
        return NULL;
    struct container *container = zone->info->taken_over_at ? lookup_in_zone(zone, request->name) : NULL;
    if (!container) {
        err_record(e, ENOENT, "zone %s has inherited no container %.100s", zone->info->name, request->name);
        return NULL;
    }
    container->info->keep_unread_output = request->keep_unread_output;
    volumes_follow(container, request->mounts, request->n_mounts);
    return container;
}

int create_container_again(const struct container *model, struct err *e)
{
    struct zone *zone = model->zone;
    Hedge__V1__Container info = *model->info;
    info.name = FIRST_CONTAINER;
    info.state = CONTAINER_STATE(STARTING);
    info.created_at = realtime_ns();
    info.started_at = info.exited_at = 0;
    info.exit = NULL;
    info.identity = NULL;
    scoped(image_free) struct image image = {0};
    if (images_find(zone->zoned->images, info.image_id, &image, e) < 0 ||
        (zone->log_directory < 0 && zone_open_directory(zone, e) < 0))
        return -1;
    return add_container(zone, info, &image, e) ? 0 : -1;
}
