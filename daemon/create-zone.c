#include <stdio.h>

#include "daemon/create.h"
#include "daemon/device/devices.h"
#include "daemon/device/gpu-share.h"
#include "daemon/events.h"
#include "daemon/job.h"
#include "daemon/kernels.h"
#include "daemon/life.h"
#include "daemon/lookup.h"
#include "daemon/migration/migration.h"
#include "daemon/network/network.h"
#include "daemon/pool/pool.h"
#include "daemon/records.h"
#include "daemon/request.h"
#include "daemon/resources/resources.h"
#include "lib/boot-id.h"
#include "lib/driver.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"
#include "lib/zone-limits.h"
#include "lib/zone-mode.h"

/* Each warden has a user of its own. The first of the range is the image helper's. */
static int choose_uid(struct zoned *zoned, uint32_t *uid, struct err *e)
{
    bool taken[ZONES_MAX] = {false};
    uint64_t first = zoned->settings->zones.first_uid + 1;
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

/* A teardown destroys whichever domain has the zone's id, so that must be no other domain's. */
static int check_id(struct zoned *zoned, const char *id, struct err *e)
{
    struct uuid uuid;
    struct xen_domains domains;
    if (!uuid_read(id, &uuid))
        return 0;
    if (xen_list_domains(zoned->xen, &domains, e) < 0)
        return -1;
    bool taken = lookup_by_id(zoned, id) || xen_domains_find(&domains, &uuid);
    free(domains.items);
    return taken ? err_set(e, EEXIST, "the id %s is already in use", id) : 0;
}

static int find_kernel(struct zoned *zoned, const char *reference, struct kernel *kernel,
                       const char **missing_image, struct err *e)
{
    if (kernels_find(zoned, reference, kernel, e) == 0)
        return 0;
    /* In a registry, our kernels' names are somebody else's. */
    if (e->code == ENOENT && text_equal(reference, BUILTIN_KERNEL))
        return err_set(e, ENOENT,
                       "the built-in kernel %s is missing; import /usr/share/hedge/kernel.tar again",
                       reference);
    if (e->code == ENOENT && text_equal(reference, DRIVER_KERNEL))
        return err_set(e, ENOENT, "the kernel %s is missing; import it from \"make drivers\"", reference);
    *missing_image = e->code == ENOENT ? reference : NULL;
    return -1;
}

static int choose_mode(struct zoned *zoned, const Hedge__V1__CreateRequest *request,
                       const struct kernel *kernel, Hedge__V1__Zone *info, struct err *e)
{
    enum zone_mode mode;
    if (zone_mode_parse(*request->mode ? request->mode : zoned->settings->zones.mode, &mode, e) < 0)
        return err_wrap(e, "the mode");
    if (mode == MODE_PV || (mode == MODE_AUTO && request->n_devices))
        return 0;
    int result = xen_check_pvh(zoned->xen, e);
    if (result == 0 && kernel->lacks_pvh)
        result = err_set(e, ENOTSUP, "%.200s has no Xen PVH support; build it with CONFIG_XEN_PVH=y",
                         info->kernel);
    info->mode = result == 0 ? ZONE_MODE(PVH) : ZONE_MODE(PV);
    return mode == MODE_AUTO ? 0 : result;
}

/* A zone that is yet to be made. `info` points into the request, the settings and the rest of this. */
struct draft {
    Hedge__V1__Zone info;
    Hedge__V1__GpuShare gpu_share;
    struct kernel kernel;
    struct uuid_text id;
    char made_up_name[16];
};

static void draft_free(struct draft *draft)
{
    kernel_free(&draft->kernel);
    free(draft->info.numa_node);
    devices_forget(&draft->info);
}

static int draft_fill(struct draft *draft, struct zoned *zoned, const Hedge__V1__CreateRequest *request,
                      const char **missing_image, struct err *e)
{
    const struct settings *settings = zoned->settings;
    Hedge__V1__Zone *info = &draft->info;
    hedge__v1__zone__init(info);
    info->id = request->id;
    info->name = request->name;
    info->owner = request->owner;
    info->hostname = request->hostname;
    info->memory_bytes = request->memory_bytes ?: settings->zones.memory;
    info->cpu_millis = request->cpu_millis ?: (uint32_t)settings->zones.cpus * 1000;
    info->kernel = *request->kernel ? request->kernel : settings->zones.kernel;
    info->network = request->network;
    info->dialling = request->dialling;
    info->sysctls = request->sysctls, info->n_sysctls = request->n_sysctls;
    info->user_namespace = request->user_namespace;
    info->terms = request->terms;
    info->sleep_after_ms = request->sleep_after_ms;
    info->is_driver = request->is_driver, info->serves_gpu = request->is_driver && request->serves_gpu;
    info->created_at = realtime_ns();
    if (find_kernel(zoned, info->kernel, &draft->kernel, missing_image, e) < 0 ||
        choose_mode(zoned, request, &draft->kernel, info, e) < 0 ||
        devices_admit(zoned, request, info, e) < 0 ||
        gpu_share_admit(zoned, request->gpu_share, &draft->gpu_share, info, e) < 0)
        return -1;
    /* Memory that is plugged later would take the addresses of the devices. */
    info->elastic = draft->kernel.is_elastic && !info->n_devices;
    info->kernel_id = draft->kernel.id;
    info->kernel_version = draft->kernel.version;
    return resources_admit(zoned, info, e);
}

static void draft_name(struct draft *draft, const struct uuid *uuid)
{
    Hedge__V1__Zone *info = &draft->info;
    draft->id = uuid_format(uuid);
    snprintf(draft->made_up_name, sizeof draft->made_up_name, "zone-%.8s", draft->id.text);
    info->id = draft->id.text;
    info->name = *info->name ? info->name : draft->made_up_name;
    info->hostname = *info->hostname ? info->hostname : info->name;
}

static struct zone *start_cold(struct zoned *zoned, struct draft *draft, struct err *e)
{
    uint32_t uid = 0;
    if (check_id(zoned, draft->info.id, e) < 0 || choose_uid(zoned, &uid, e) < 0 ||
        resources_find_boot_memory(zoned, &draft->info, e) < 0)
        return NULL;
    struct uuid uuid;
    if (!uuid_read(draft->info.id, &uuid))
        uuid = uuid_random();
    draft_name(draft, &uuid);
    struct zone *zone = zone_new(zoned, message_copy(&draft->info));
    zone->kernel = draft->kernel;
    draft->kernel = (struct kernel){0};
    zone->uid = uid;
    zone->heartbeat_ms = (uint32_t)zoned->settings->heartbeat.interval;
    return zone;
}

int create_check_request(struct zoned *zoned, const Hedge__V1__CreateRequest *request, struct err *e)
{
    if (request->is_driver && (!request->n_devices || request->network))
        return err_set(e, EINVAL, "a driver zone has a device, and no network");
    if (zoned->is_drained && !request->is_driver)
        return err_set(e, EBUSY,
                       "the node is drained, and starts no zone; \"zonectl drain --undo\" ends that");
    if ((*request->name && name_check(request->name, e) < 0) || request_check_identity(request, e) < 0 ||
        network_check(request->network, e) < 0 || migration_check_pod(zoned, request->network, e) < 0 ||
        network_check_dialling(request->dialling, e) < 0)
        return -1;
    if (request->sleep_after_ms &&
        (request->sleep_after_ms < SLEEP_AFTER_LEAST_MS || request->sleep_after_ms > SLEEP_AFTER_MOST_MS))
        return err_set(e, EINVAL, "a zone can be put to sleep after 5 s to a week without use");
    if (request->dialling && (request->network || request->user_namespace))
        return err_set(e, EINVAL, "a zone with a %s cannot dial",
                       request->network ? "network" : "user namespace");
    const struct zone *bearer = lookup_by_id(zoned, request->id);
    if (bearer && !bearer->warmth.is_warm)
        return check_id(zoned, request->id, e);
    if ((bearer = lookup_by_name(zoned, request->name)))
        return err_set(e, EEXIST, "the name %s is already in use by zone %s", request->name,
                       bearer->info->id);
    return 0;
}

struct zone *create_zone(struct zoned *zoned, const Hedge__V1__CreateRequest *request,
                         const char **missing_image, struct err *e)
{
    scoped(draft_free) struct draft draft = {0};
    *missing_image = NULL;
    if (create_check_request(zoned, request, e) < 0 ||
        draft_fill(&draft, zoned, request, missing_image, e) < 0)
        return NULL;
    struct zone *zone = pool_find(zoned, &draft.info);
    if (zone) {
        draft_name(&draft, &zone->uuid);
        pool_claim(zone, &draft.info);
    } else if (!(zone = start_cold(zoned, &draft, e))) {
        return NULL;
    }
    pool_note_start(zoned, zone->info, zone_has_domain(zone));
    return zone;
}

int create_zone_again(struct zone *zone, struct err *e)
{
    const Hedge__V1__Zone *was = zone->info;
    Hedge__V1__CreateRequest request = HEDGE__V1__CREATE_REQUEST__INIT;
    request.id = was->id;
    request.name = was->name;
    request.hostname = was->hostname;
    request.memory_bytes = was->memory_bytes;
    request.cpu_millis = was->cpu_millis;
    request.kernel = was->kernel;
    request.network = was->network;
    request.dialling = was->dialling;
    request.sleep_after_ms = was->sleep_after_ms;
    request.devices = was->devices, request.n_devices = was->n_devices;
    request.is_driver = was->is_driver, request.serves_gpu = was->serves_gpu;
    request.gpu_share = was->gpu_share ? was->gpu_share->driver : "";
    request.mode = was->mode == ZONE_MODE(PVH) ? "pvh" : "pv";
    scoped(draft_free) struct draft draft = {0};
    if (draft_fill(&draft, zone->zoned, &request, &(const char *){NULL}, e) < 0 ||
        resources_find_boot_memory(zone->zoned, &draft.info, e) < 0)
        return -1;
    draft.info.created_at = was->created_at;
    draft.info.restart = was->restart;
    zone_renew(zone, message_copy(&draft.info));
    zone->kernel = draft.kernel;
    draft.kernel = (struct kernel){0};
    return 0;
}

/* It is no longer the pod that it may have been, nor on that pod's node. */
static Hedge__V1__Zone *describe_restored(const Hedge__V1__Zone *saved, const struct revival *revival)
{
    Hedge__V1__Zone info = HEDGE__V1__ZONE__INIT;
    Hedge__V1__Sleep sleep = HEDGE__V1__SLEEP__INIT;
    Hedge__V1__Network network;
    info.id = revival->id;
    info.name = *revival->name ? revival->name : saved->name;
    info.hostname = saved->hostname;
    info.state = ZONE_STATE(RUNNING);
    info.created_at = sleep.since = realtime_ns();
    info.memory_bytes = saved->memory_bytes, info.largest_memory_bytes = saved->largest_memory_bytes;
    info.cpu_millis = saved->cpu_millis, info.possible_cpus = saved->possible_cpus;
    info.terms = saved->terms, info.elastic = saved->elastic, info.mode = saved->mode;
    info.kernel = saved->kernel, info.kernel_id = saved->kernel_id,
    info.kernel_version = saved->kernel_version;
    info.auto_remove = saved->auto_remove, info.kept_open = saved->kept_open, info.restart = saved->restart;
    info.network = saved->network, info.dialling = saved->dialling;
    info.sysctls = saved->sysctls, info.n_sysctls = saved->n_sysctls;
    info.user_namespace = saved->user_namespace;
    info.sleep = &sleep, info.sleep_after_ms = saved->sleep_after_ms;
    sleep.phase = SLEEP_PHASE(WAKING), sleep.is_restored = true, sleep.boot_id = (char *)boot_id();
    sleep.memory_bytes = saved->sleep->memory_bytes, sleep.counter_khz = saved->sleep->counter_khz;
    sleep.paging_bytes = saved->sleep->paging_bytes, sleep.block_devices = saved->sleep->block_devices;
    if (info.network) {
        network = *info.network;
        network.n_cni_args = network.n_annotations = 0;
        network.needs_configuration = false;
        info.network = &network;
    }
    if ((info.migration = revival->migration)) {
        info.created_at = saved->created_at, info.owner = saved->owner;
        info.address_is_elsewhere = (info.kept_address = revival->address) != NULL;
        sleep.is_moving = true;
    }
    if (revival->pod) {
        info.owner = revival->pod->owner, info.network = revival->pod->network;
        info.sleep_after_ms = revival->pod->sleep_after_ms;
        /* Its /etc/hosts is to be the new pod's, which knows no other. */
        info.hostname = *revival->pod->hostname ? revival->pod->hostname : info.name;
        info.taken_over_at = sleep.since;
    }
    return message_copy(&info);
}

struct zone *create_restored(struct zoned *zoned, const Hedge__V1__Zone *saved, const struct revival *revival,
                             struct err *e)
{
    scoped_message Hedge__V1__Zone *info = describe_restored(saved, revival);
    Hedge__V1__CreateRequest request = HEDGE__V1__CREATE_REQUEST__INIT;
    request.name = info->name;
    request.hostname = info->hostname;
    request.network = info->network;
    request.dialling = info->dialling;
    request.sleep_after_ms = info->sleep_after_ms;
    request.sysctls = info->sysctls, request.n_sysctls = info->n_sysctls;
    request.user_namespace = info->user_namespace;
    uint32_t uid = 0;
    if (name_check(info->name, e) < 0 || create_check_request(zoned, &request, e) < 0 ||
        resources_admit(zoned, info, e) < 0 || choose_uid(zoned, &uid, e) < 0 ||
        resources_find_memory(zoned, info->sleep->memory_bytes, e) < 0)
        return NULL;
    struct zone *zone = zone_new(zoned, pointer_take(info));
    zone->uid = uid;
    zone->heartbeat_ms = (uint32_t)zoned->settings->heartbeat.interval;
    return zone;
}

struct uuid create_reserve(struct zoned *zoned, const Hedge__V1__CreateRequest *request)
{
    scoped(draft_free) struct draft draft = {0};
    struct err ignored; /* Create will tell */
    if (draft_fill(&draft, zoned, request, &(const char *){NULL}, &ignored) < 0)
        return uuid_random();
    draft.info.id = "";
    struct zone *zone = pool_find(zoned, &draft.info);
    if (zone)
        pool_reserve(zone);
    return zone ? zone->uuid : uuid_random();
}

void create_launch(struct zone *zone)
{
    events_emit_zone(zone, "zone.create", "");
    struct err failure;
    if ((zone_has_domain(zone) ? pool_wake(zone, &failure) : zone_open_directory(zone, &failure)) < 0)
        zone_fail(zone, &failure);
    zone_changed(zone);
}

void create_abandon(struct zone *zone)
{
    zone->warmth.is_warm = zone_has_domain(zone);
    if (zone->warmth.is_warm)
        zone_stop(zone, "%s", "");
    else
        zone_unlist(zone);
}

static struct zone *launch_kept_open(struct zone *zone, struct err *e)
{
    zone->info->kept_open = true;
    if ((zone->warmth.is_warm ? records_save_warm_zone : records_save_zone)(zone, e) < 0) {
        create_abandon(zone);
        return NULL;
    }
    zone_set_deadline(zone);
    create_launch(zone);
    return zone;
}

struct zone *create_warm(struct zoned *zoned, char *kernel, struct err *e)
{
    Hedge__V1__CreateRequest request = HEDGE__V1__CREATE_REQUEST__INIT;
    request.kernel = kernel;
    request.owner = "pool";
    request.memory_bytes = ZONE_MEMORY_LEAST;
    scoped(draft_free) struct draft draft = {0};
    struct zone *zone = draft_fill(&draft, zoned, &request, &(const char *){NULL}, e) < 0
                            ? NULL
                            : start_cold(zoned, &draft, e);
    if (zone)
        zone->warmth.is_warm = true;
    return zone ? launch_kept_open(zone, e) : NULL;
}

struct zone *create_kept_open(struct zoned *zoned, const Hedge__V1__CreateRequest *request,
                              const char **missing_image, struct err *e)
{
    struct zone *zone = create_zone(zoned, request, missing_image, e);
    return zone ? launch_kept_open(zone, e) : NULL;
}
