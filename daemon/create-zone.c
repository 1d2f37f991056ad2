#include <stdio.h>

#include "daemon/create.h"
#include "daemon/events.h"
#include "daemon/job.h"
#include "daemon/life.h"
#include "daemon/lookup.h"
#include "daemon/network/network.h"
#include "daemon/records.h"
#include "daemon/request.h"
#include "daemon/resources/resources.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"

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

/* A teardown destroys whichever domain has the zone's id, so that must be no other domain's. */
static int choose_id(struct zoned *zoned, const char *wanted, struct uuid *uuid, struct err *e)
{
    if (!uuid_read(wanted, uuid)) {
        *uuid = uuid_random();
        return 0;
    }
    struct xen_domains domains;
    if (xen_list_domains(zoned->xen, &domains, e) < 0)
        return -1;
    bool taken = lookup_by_id(zoned, wanted) || xen_domains_find(&domains, uuid);
    free(domains.items);
    return taken ? err_set(e, EEXIST, "the id %s is already in use", wanted) : 0;
}

static int find_kernel(struct zoned *zoned, const char *reference, struct kernel *kernel,
                       const char **missing_image, struct err *e)
{
    if (images_find_kernel(zoned->images, reference, kernel, e) == 0)
        return 0;
    /* In a registry, our kernel's name is somebody else's. */
    if (e->code == ENOENT && text_equal(reference, BUILTIN_KERNEL))
        return err_set(e, ENOENT,
                       "the built-in kernel %s is missing; import /usr/share/hedge/kernel.tar again",
                       reference);
    *missing_image = e->code == ENOENT ? reference : NULL;
    return -1;
}

struct zone *create_zone(struct zoned *zoned, const Hedge__V1__CreateRequest *request,
                         const char **missing_image, struct err *e)
{
    const struct settings *settings = &zoned->settings;
    struct uuid uuid;
    *missing_image = NULL;
    if ((*request->name && name_check(request->name, e) < 0) || request_check_identity(request, e) < 0 ||
        network_check(request->network, e) < 0 || choose_id(zoned, request->id, &uuid, e) < 0)
        return NULL;
    struct uuid_text id = uuid_format(&uuid);
    char made_up_name[16];
    snprintf(made_up_name, sizeof made_up_name, "zone-%.8s", id.text);

    Hedge__V1__Zone info = HEDGE__V1__ZONE__INIT;
    info.id = id.text;
    info.name = *request->name ? request->name : made_up_name;
    info.owner = request->owner;
    info.hostname = *request->hostname ? request->hostname : info.name;
    info.memory_bytes = request->memory_bytes ?: settings->zones.memory;
    info.cpu_millis = request->cpu_millis ?: (uint32_t)settings->zones.cpus * 1000;
    info.kernel = *request->kernel ? request->kernel : settings->zones.kernel;
    info.network = request->network;
    info.sysctls = request->sysctls, info.n_sysctls = request->n_sysctls;
    info.user_namespace = request->user_namespace;
    info.terms = request->terms;
    info.created_at = realtime_ns();

    const struct zone *namesake = lookup_by_name(zoned, info.name);
    uint32_t uid = 0;
    struct kernel kernel;
    if (namesake) {
        err_record(e, EEXIST, "the name %s is already in use by zone %s", info.name, namesake->info->id);
        return NULL;
    }
    if (choose_uid(zoned, &uid, e) < 0 || find_kernel(zoned, info.kernel, &kernel, missing_image, e) < 0)
        return NULL;
    info.elastic = kernel.is_elastic;
    if (resources_admit(zoned, &info, e) < 0) {
        kernel_free(&kernel);
        return NULL;
    }
    scoped_free uint32_t *numa_node = info.numa_node;
    info.kernel_id = kernel.id;
    info.kernel_version = kernel.version;
    struct zone *zone = zone_new(zoned, message_copy(&info));
    zone->kernel = kernel;
    zone->uid = uid;
    zone->heartbeat_ms = (uint32_t)settings->heartbeat.interval;
    return zone;
}

void create_launch(struct zone *zone)
{
    events_emit_zone(zone, "zone.create", "");
    struct err failure;
    if (zone_open_directory(zone, &failure) < 0)
        zone_fail(zone, &failure);
    zone_changed(zone);
}

struct zone *create_kept_open(struct zoned *zoned, const Hedge__V1__CreateRequest *request,
                              const char **missing_image, struct err *e)
{
    struct zone *zone = create_zone(zoned, request, missing_image, e);
    if (!zone)
        return NULL;
    zone->info->kept_open = true;
    if (records_save_zone(zone, e) < 0) {
        zone_unlist(zone);
        return NULL;
    }
    zone_set_deadline(zone);
    create_launch(zone);
    return zone;
}
