/* The life cycle's other neighbours. Creation is cut down to what it leaves behind, and the rest do nothing:
 * the rig's zone has no quarantine, volumes, GPU or dialling, and is not the pool's. */
#include <signal.h>

#include "daemon/console.h"
#include "daemon/create.h"
#include "daemon/device/gpu-share.h"
#include "daemon/disk/rate.h"
#include "daemon/events.h"
#include "daemon/life.h"
#include "daemon/liveness.h"
#include "daemon/migration/migration.h"
#include "daemon/network/dialling.h"
#include "daemon/network/network.h"
#include "daemon/pool/pool.h"
#include "daemon/quarantine.h"
#include "daemon/records.h"
#include "daemon/resident.h"
#include "daemon/resources/resources.h"
#include "daemon/sleep/sleep.h"
#include "daemon/volume/volumes.h"
#include "daemon/warden/log.h"
#include "lib/db.h"
#include "lib/log.h"
#include "lib/message.h"
#include "tests/unit/life-rig.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static uint32_t lowest_free_slot(const struct zone *zone)
{
    bool taken[SLOT_COUNT] = {false};
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        taken[container->slot] = true;
    uint32_t slot = SLOT_FIRST_CONTAINER;
    while (taken[slot])
        slot++;
    return slot;
}

void rig_add_container(const char *name, bool auto_remove)
{
    struct zone *zone = rig.zone;
    Hedge__V1__Process process = HEDGE__V1__PROCESS__INIT;
    Hedge__V1__Container info = HEDGE__V1__CONTAINER__INIT;
    info.name = (char *)name;
    info.process = &process;
    info.stop_signal = SIGTERM;
    info.auto_remove = auto_remove;
    uint32_t slot = lowest_free_slot(zone);
    require(zone->last_container + 2 < RIG_CONTAINERS_MAX);
    struct container *container = container_new(zone, message_copy(&info), ++zone->last_container);
    container->slot = slot;
    rig_note("container %u is added in slot %u", container->number, slot);
    records_note_zone(zone);
    records_note_container(container);
    container_set_deadline(container);
    zone_changed(zone);
}

int create_zone_again(struct zone *zone, struct err *e)
{
    if (rig_may_fail("admit the zone again", e) < 0)
        return -1;
    Hedge__V1__Zone info = HEDGE__V1__ZONE__INIT;
    info.id = zone->info->id;
    info.network = zone->info->network;
    info.restart = zone->info->restart;
    zone_renew(zone, message_copy(&info));
    return 0;
}

int create_container_again(const struct container *model, struct err *e)
{
    if (rig_may_fail("find the image again", e) < 0)
        return -1;
    rig_add_container(FIRST_CONTAINER, false);
    return 0;
}

int volumes_are_ready(struct container *container, struct err *e)
{
    /* One that was asked to start has had its volumes. */
    return guest_may_use_disks(container) || rig_may_fail("prepare the volumes", e) == 0 ? 1 : -1;
}

int log_remove(int dir, uint32_t container, struct err *e)
{
    return rig_may_fail("remove a log", e);
}

void log_line(int priority, const char *format, ...)
{
}

void console_add_last_words(struct zone *zone)
{
}

int db_sync(sqlite3 *db, struct err *e)
{
    return 0;
}

void dialling_advance(struct zone *zone)
{
}

void gpu_channel_advance(struct zone *zone)
{
}

void gpu_channel_stop(struct zone *zone)
{
}

bool dialling_is_busy(const struct zone *zone)
{
    return false;
}

void events_emit_process(const struct zone *zone, const struct container *container,
                         const Hedge__Idm__Event *report)
{
}

void images_sweep(struct images *images)
{
}

void kernel_free(struct kernel *kernel)
{
}

void liveness_check_domains(struct zoned *zoned)
{
}

void liveness_link_changed(struct zone *zone)
{
}

char *network_hosts_text(const struct zone *zone)
{
    return xstrdup("");
}

size_t network_list_listening_ports(const struct zone *zone, uint32_t *ports)
{
    return 0;
}

void network_note_new_rules(struct zone *zone)
{
}

char *network_resolver_text(const struct zone *zone)
{
    return xstrdup("");
}

void network_send_rules(struct zone *zone)
{
}

void network_throttle(struct zone *zone)
{
}

void pool_advance(struct zone *zone)
{
}

void pool_note_teardown(struct zone *zone)
{
}

void disk_rate_advance(struct zone *zone)
{
}

bool migration_advance(struct zone *zone)
{
    return false;
}

bool sleep_advance(struct zone *zone)
{
    return false;
}

void sleep_abandon(struct zone *zone)
{
}

void quarantine_advance(struct zone *zone)
{
}

int quarantine_check(const struct zone *zone, struct err *e)
{
    return 0;
}

bool quarantine_defers_end(struct zone *zone, const char *reason)
{
    return false;
}

void quarantine_trigger(struct zone *zone, const char *reason)
{
}

void resident_reap(sd_event *loop, pid_t pid, const char *role)
{
}

void resources_advance(struct zone *zone)
{
}

void resources_built(struct zone *zone)
{
}

Hedge__Idm__Size *resources_first_size(struct zone *zone)
{
    return NULL;
}

void resources_stop(struct zone *zone)
{
}

void resources_take_hint(struct zone *zone, Hedge__Idm__Event__Kind hint)
{
}

void volumes_advance(struct zone *zone)
{
}

bool volumes_close_disks(struct zone *zone)
{
    return false;
}

void volumes_end(struct zone *zone)
{
}

Hedge__Idm__Mount *volumes_mount_for_zone(struct zone *zone, const Hedge__V1__Mount *mount)
{
    abort();
}

void volumes_sweep(struct zone *zone)
{
}
