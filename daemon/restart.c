#include "daemon/restart.h"

#include "daemon/create.h"
#include "daemon/events.h"
#include "daemon/life.h"
#include "daemon/lookup.h"
#include "daemon/records.h"
#include "lib/boot-id.h"
#include "lib/db.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"

#define POLICY(name) HEDGE__V1__RESTART__POLICY__##name

enum { FIRST_DELAY_MS = 500, LONGEST_DELAY_MS = 60000 };
#define GOOD_RUN_NS (10 * NS_PER_S)

int restart_check_request(const Hedge__V1__RunRequest *request, struct err *e)
{
    const Hedge__V1__Restart *restart = request->restart;
    if (!restart || restart->policy == POLICY(NO))
        return 0;
    if ((uint32_t)restart->policy > POLICY(ON_FAILURE))
        return err_set(e, EINVAL, "there is no restart policy %d", restart->policy);
    if (restart->most && restart->policy != POLICY(ON_FAILURE))
        return err_set(e, EINVAL, "only the restart policy on-failure takes a limit");
    if (request->auto_remove)
        return err_set(e, EINVAL, "a zone cannot both be restarted and be removed when it stops");
    return *request->zone
               ? err_set(e, EINVAL, "a restart policy is for a new zone, not for a container that joins one")
               : 0;
}

void restart_make_durable(const struct zone *zone)
{
    struct err e;
    if (zone->info->restart && db_sync(zone->zoned->db, &e) < 0)
        log_error("save zone %s: %s", zone->info->name, e.text);
}

void restart_note_stop(struct zone *zone, const struct container *container)
{
    if (!zone->info->restart || (container && container != TAILQ_FIRST(&zone->containers)))
        return;
    message_set_text(&zone->info->restart->stopped_in_boot, boot_id());
    records_note_zone(zone);
    restart_make_durable(zone);
}

bool restart_is_under_way(const struct zone *zone)
{
    return zone->info->restart && zone->info->restart->count && zone->info->state == ZONE_STATE(STARTING);
}

void restart_adopt(struct zone *zone)
{
    struct container *previous = zone->info->restart ? lookup_in_zone(zone, PREVIOUS_CONTAINER) : NULL;
    if (previous) {
        TAILQ_REMOVE(&zone->containers, previous, siblings);
        TAILQ_INSERT_TAIL(&zone->containers, previous, siblings);
    }
}

static void rename_container(struct container *container, const char *name)
{
    message_set_text(&container->info->name, name);
    records_note_container(container);
}

static bool is_wanted(const Hedge__V1__Restart *restart, const Hedge__V1__Exit *exit)
{
    if (restart->policy == POLICY(ALWAYS))
        return !text_equal(restart->stopped_in_boot, boot_id());
    return !*restart->stopped_in_boot &&
           (restart->policy == POLICY(UNLESS_STOPPED) ||
            (exit->code != 0 && (!restart->most || restart->count < restart->most)));
}

static bool is_due(struct zone *zone, const Hedge__V1__Container *last)
{
    uint64_t now = monotonic_ns();
    if (!zone->restart.due_at) {
        bool ran_well = zone->restart.has_run && last->exited_at - last->started_at >= GOOD_RUN_NS;
        zone->restart.delay_ms = ran_well
                                     ? FIRST_DELAY_MS
                                     : MIN(MAX(2 * zone->restart.delay_ms, FIRST_DELAY_MS), LONGEST_DELAY_MS);
        zone->restart.due_at = now + zone->restart.delay_ms * NS_PER_MS;
    }
    if (now < zone->restart.due_at)
        timer_set(&zone->restart.timer, zone->zoned->loop, (zone->restart.due_at - now) / NS_PER_MS + 1,
                  zone_on_timer, zone);
    return now >= zone->restart.due_at;
}

static void begin(struct zone *zone, struct container *model)
{
    zone->info->restart->count++;
    message_set_text(&zone->info->restart->stopped_in_boot, "");
    zone->restart.due_at = 0;
    zone->restart.has_run = false;
    struct err e;
    if (create_zone_again(zone, &e) < 0) {
        scoped_free char *reason = xasprintf("it could not be restarted: %s", e.text);
        message_set_text(&zone->info->reason, reason);
        records_note_zone(zone);
        events_emit_zone(zone, "zone.restart", reason);
        zone_changed(zone);
        return;
    }
    events_emit_zone(zone, "zone.restart", "");
    rename_container(model, PREVIOUS_CONTAINER);
    if (create_container_again(model, &e) < 0)
        zone_stop(zone, "it could not be restarted: %s", e.text);
    restart_adopt(zone);
}

void restart_advance(struct zone *zone)
{
    struct container *model = TAILQ_FIRST(&zone->containers), *other = NULL;
    if (!zone->info->restart || !model || model->removing)
        return;
    if (text_equal(model->info->name, PREVIOUS_CONTAINER))
        rename_container(model, FIRST_CONTAINER);
    if (zone->zoned->is_drained || !is_wanted(zone->info->restart, model->info->exit) ||
        !is_due(zone, model->info))
        return;
    TAILQ_FOREACH (other, &zone->containers, siblings)
        if (other != model && !other->removing)
            container_remove(other);
    if (!TAILQ_NEXT(model, siblings))
        begin(zone, model);
}
