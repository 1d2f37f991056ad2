#include "daemon/zone.h"

#include "daemon/life.h"
#include "daemon/volume/volumes.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"
#include "lib/zone-network.h"

struct zone *zone_new(struct zoned *zoned, Hedge__V1__Zone *info)
{
    struct zone *zone = xcalloc(1, sizeof *zone);
    zone->zoned = zoned;
    zone->references = 1;
    zone->info = info;
    uuid_read(info->id, &zone->uuid);
    zone->directory = xasprintf("%s/zones/%s", zoned->settings->state_directory, info->id);
    zone->socket_path = xasprintf("%s/wardens/%s", zoned->settings->runtime_directory, info->id);
    zone->log_directory = zone->warden.listener = -1;
    zone->phase_began_at = monotonic_ns();
    TAILQ_INIT(&zone->containers);
    TAILQ_INIT(&zone->volumes);
    TAILQ_INSERT_TAIL(&zoned->zones, zone, siblings);
    return zone;
}

void zone_renew(struct zone *zone, Hedge__V1__Zone *info)
{
    timer_cancel(&zone->restart.timer);
    kernel_free(&zone->kernel);
    message_free(zone->info);
    free(zone->quarantine.trigger);
    *zone = (struct zone){.siblings = zone->siblings,
                          .zoned = zone->zoned,
                          .references = zone->references,
                          .info = info,
                          .uid = zone->uid,
                          .heartbeat_ms = (uint32_t)zone->zoned->settings->heartbeat.interval,
                          .last_container = zone->last_container,
                          .last_volume = zone->last_volume,
                          .containers = zone->containers,
                          .volumes = zone->volumes,
                          .uuid = zone->uuid,
                          .directory = zone->directory,
                          .socket_path = zone->socket_path,
                          .log_directory = zone->log_directory,
                          .warden.listener = -1,
                          .sleep = zone->sleep,
                          .move = zone->move,
                          .watches = zone->watches,
                          .notice = zone->notice,
                          .client_grace = zone->client_grace,
                          .exec_count = zone->exec_count,
                          .dial_count = zone->dial_count,
                          .phase_began_at = monotonic_ns(),
                          .restart.delay_ms = zone->restart.delay_ms};
}

static void zone_unref(struct zone *zone)
{
    if (--zone->references > 0)
        return;
    timer_cancel(&zone->notice);
    timer_cancel(&zone->pause);
    timer_cancel(&zone->client_grace);
    timer_cancel(&zone->restart.timer);
    timer_cancel(&zone->move.retry);
    fd_close(&zone->log_directory);
    kernel_free(&zone->kernel);
    message_free(zone->info);
    free(zone->quarantine.trigger);
    free(zone->directory);
    free(zone->socket_path);
    free(zone);
}

struct container *container_new(struct zone *zone, Hedge__V1__Container *info, uint32_t number)
{
    struct container *container = xcalloc(1, sizeof *container);
    *container = (struct container){.zone = zone, .references = 1, .info = info, .number = number};
    zone->references++;
    TAILQ_INSERT_TAIL(&zone->containers, container, siblings);
    return container;
}

struct container *container_ref(struct container *container)
{
    container->references++;
    return container;
}

void container_unref(struct container *container)
{
    if (--container->references > 0)
        return;
    zone_unref(container->zone);
    message_free(container->info);
    free(container->image_path);
    free(container);
}

void container_unlist(struct container *container)
{
    TAILQ_REMOVE(&container->zone->containers, container, siblings);
    container->gone = true;
    connection_close(&container->call);
    timer_cancel(&container->deadline);
    timer_cancel(&container->grace);
    timer_cancel(&container->retry);
    volumes_sweep(container->zone);
    zone_changed(container->zone);
    container_unref(container);
}

static void tell(struct watches *watches)
{
    for (struct watch *watch = LIST_FIRST(watches), *next; watch; watch = next) {
        next = LIST_NEXT(watch, siblings);
        if (watch->changed)
            watch->changed(watch->owner);
    }
}

static void tell_node(void *zoned)
{
    tell(&((struct zoned *)zoned)->watches);
}

void zone_unlist(struct zone *zone)
{
    volumes_end(zone);
    while (!TAILQ_EMPTY(&zone->containers))
        container_unlist(TAILQ_FIRST(&zone->containers));
    TAILQ_REMOVE(&zone->zoned->zones, zone, siblings);
    zone->gone = true;
    zone_changed(zone);
    /* Its own notice goes with its last reference. */
    if (!LIST_EMPTY(&zone->zoned->watches))
        timer_set(&zone->zoned->notice, zone->zoned->loop, 0, tell_node, zone->zoned);
    zone_unref(zone);
}

void zone_watch(struct zone *zone, struct watch *watch, void (*changed)(void *owner), void *owner)
{
    *watch = (struct watch){.changed = changed, .owner = owner};
    LIST_INSERT_HEAD(&zone->watches, watch, siblings);
    zone->references++;
}

void zone_unwatch(struct zone *zone, struct watch *watch)
{
    LIST_REMOVE(watch, siblings);
    zone_unref(zone);
}

static void on_notice(void *owner)
{
    struct zone *zone = owner;
    zone->references++;
    if (!zone->gone)
        zone_advance(zone);
    tell(&zone->watches);
    tell(&zone->zoned->watches);
    zone_unref(zone);
}

void zone_changed(struct zone *zone)
{
    if (!zone->notice)
        timer_set(&zone->notice, zone->zoned->loop, 0, on_notice, zone);
}

void zone_on_timer(void *zone)
{
    zone_changed(zone);
}

bool zone_has_domain(const struct zone *zone)
{
    return zone->info->domain != 0;
}

bool container_has_disk(const struct container *container)
{
    return container->step >= STEP_PLACED && container->step < STEP_RELEASED;
}

bool zone_holds_network(const struct zone *zone)
{
    return zone_policy(zone) && !zone->network_released;
}

Hedge__V1__Policy **zone_policy(const struct zone *zone)
{
    Hedge__V1__Zone *info = zone->info;
    return info->network ? &info->network->policy : info->dialling ? &info->dialling->policy : NULL;
}

char *zone_pod_namespace(const struct zone *zone)
{
    return cni_argument(zone->info->network, "K8S_POD_NAMESPACE") ?: "";
}

char *zone_pod_name(const struct zone *zone)
{
    return cni_argument(zone->info->network, "K8S_POD_NAME") ?: "";
}

bool zone_is_live(const struct zone *zone)
{
    return zone->info->state == ZONE_STATE(RUNNING) || zone->info->state == ZONE_STATE(UNRESPONSIVE);
}

/* Not by its link's state: it sends no heartbeat before `configure`, so it may be silent by the time we look.
 */
bool zone_has_booted(const struct zone *zone)
{
    return zone->warden.progress == PROGRESS(HELLO_RECEIVED);
}

bool zone_takes_calls(const struct zone *zone)
{
    return zone->configured || zone->configure_call;
}

bool container_has_exited(const struct container *container)
{
    return container->info->state == CONTAINER_STATE(EXITED);
}

struct container *container_by_number(struct zone *zone, uint32_t number)
{
    struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        if (container->number == number)
            break;
    return container;
}

void zone_end_phase(struct zone *zone, const char *name)
{
    Hedge__V1__Zone *info = zone->info;
    Hedge__V1__Phase phase = HEDGE__V1__PHASE__INIT;
    phase.name = (char *)name;
    phase.duration_ns = monotonic_ns() - zone->phase_began_at;
    zone->phase_began_at += phase.duration_ns;
    info->start_phases = xreallocarray(info->start_phases, info->n_start_phases + 1, sizeof(void *));
    info->start_phases[info->n_start_phases++] = message_copy(&phase);
}
