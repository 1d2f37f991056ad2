/* Records and events, and what must hold between any two steps. */
#include "daemon/events.h"
#include "daemon/records.h"
#include "lib/message.h"
#include "tests/unit/life-rig.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum told { TOLD_NOTHING, TOLD_START, TOLD_END, TOLD_REMOVAL };

static struct zone_entry {
    enum told told;
    Hedge__V1__Zone__State seen_state;
    bool seen_removing;
    char *seen_reason;
    struct {
        bool exists, removing;
        Hedge__V1__Zone__State state;
    } record;
} ledger;

static struct container_entry {
    enum told told;
    Hedge__V1__Container__State seen_state;
    enum container_step seen_step;
    Hedge__V1__Exit *seen_exit;
    uint64_t seen_exited_at;
    struct {
        bool exists, is_deleted, removing;
        enum container_step step;
    } record;
} entries[RIG_CONTAINERS_MAX];

void ledger_reset(void)
{
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        message_free(entries[i].seen_exit);
    free(ledger.seen_reason);
    memset(entries, 0, sizeof entries);
    ledger = (struct zone_entry){0};
}

bool ledger_has_zone(void)
{
    return ledger.record.exists;
}

bool ledger_has_placed(const struct container *container)
{
    return entries[container->number].record.step == STEP_PLACED;
}

void records_note_zone(const struct zone *zone)
{
    require(ledger.told != TOLD_REMOVAL);
    ledger.record.exists = true;
    ledger.record.state = zone->info->state;
    ledger.record.removing = zone->removing;
}

void records_note_container(const struct container *container)
{
    struct container_entry *entry = &entries[container->number];
    require(ledger.record.exists && !entry->record.is_deleted);
    entry->record.exists = true;
    entry->record.step = container->step;
    entry->record.removing = container->removing;
}

int records_save_container(const struct container *container, struct err *e)
{
    if (rig_may_fail("save a container", e) < 0)
        return -1;
    records_note_container(container);
    return 0;
}

int records_delete_container(const struct container *container, struct err *e)
{
    require(container->step == STEP_RELEASED);
    require(container->removing || (container->info->auto_remove && LIST_EMPTY(&container->claims)));
    if (!container->removing)
        rig_note("a container is removed automatically");
    entries[container->number].record.is_deleted = true;
    return rig_may_fail("delete a container's record", e);
}

/* A later zoned finds what a zone holds by its record, so that goes last. */
int records_delete_zone(const struct zone *zone, struct err *e)
{
    require(!rig.has_domain && !rig.has_disks && !rig.has_network && !rig.has_files);
    if (rig_may_fail("delete the zone's record", e) < 0)
        return -1;
    ledger.record.exists = false;
    return 0;
}

void events_emit_zone(const struct zone *zone, const char *kind, const char *message)
{
    rig_note("%s: %s", kind, message);
    if (text_equal(kind, "zone.start")) {
        require(ledger.told == TOLD_NOTHING && ledger.seen_state == ZONE_STATE(STARTING));
        ledger.told = TOLD_START;
    } else if (text_equal(kind, "zone.stop")) {
        require(ledger.told < TOLD_END);
        require(!rig.is_smooth || !strstr(message, "it did not"));
        for (uint32_t number = 1; number <= zone->last_container; number++)
            require(entries[number].told != TOLD_START);
        ledger.told = TOLD_END;
    } else if (text_equal(kind, "zone.remove")) {
        require(ledger.told == TOLD_END && !ledger.record.exists);
        ledger.told = TOLD_REMOVAL;
    } else if (text_equal(kind, "zone.restart")) {
        require(ledger.told == TOLD_END && !ledger.seen_removing);
        require(!rig.has_domain && !rig.has_disks && !rig.has_network);
        free(pointer_take(ledger.seen_reason));
        if (!*message)
            ledger.told = TOLD_NOTHING, ledger.seen_state = ZONE_STATE(STARTING);
    } else {
        require(text_equal(kind, "warden.restart") && ledger.told < TOLD_END);
    }
}

void events_emit_container(const struct container *container, const char *kind)
{
    static const char *const in_order[] = {"container.start", "container.exit", "container.remove"};
    struct container_entry *entry = &entries[container->number];
    rig_note("%s: %u", kind, container->number);
    require(entry->told < TOLD_REMOVAL && text_equal(kind, in_order[entry->told]));
    entry->told++;
    require(ledger.told < (entry->told == TOLD_REMOVAL ? TOLD_REMOVAL : TOLD_END));
    if (entry->told == TOLD_START)
        require(ledger.told == TOLD_START || container->zone->info->state == ZONE_STATE(STOPPING));
    if (entry->told == TOLD_END && guest_logged_code(container) >= 0)
        require((int)container->info->exit->code == guest_logged_code(container));
}

static void check_exit(const Hedge__V1__Container *info, struct container_entry *entry)
{
    if (!entry->seen_exit) {
        rig_note("exit: %s", info->exit->reason);
        entry->seen_exit = message_copy(info->exit);
        entry->seen_exited_at = info->exited_at;
    }
    require(info->exit->code == entry->seen_exit->code && info->exited_at == entry->seen_exited_at);
    require(text_equal(info->exit->reason, entry->seen_exit->reason));
    require(info->exited_at >= info->started_at);
}

static void check_container(const struct container *container)
{
    const Hedge__V1__Container *info = container->info;
    struct container_entry *entry = &entries[container->number];
    bool has_exited = container_has_exited(container);
    require(container->step >= entry->seen_step && info->state >= entry->seen_state);
    if (container->step != entry->seen_step)
        rig_note("step %d to %d: container %u", entry->seen_step, container->step, container->number);
    entry->seen_step = container->step;
    entry->seen_state = info->state;

    require((info->state == CONTAINER_STATE(RUNNING)) == (container->step == STEP_STARTED));
    require(has_exited == (container->step >= STEP_ENDED) && has_exited == (info->exit != NULL));
    require((container->slot == 0) == (container->step == STEP_RELEASED));
    require(container->zone->info->state != ZONE_STATE(STOPPED) || container->step == STEP_RELEASED);
    require(entry->told == (!info->started_at ? TOLD_NOTHING : has_exited ? TOLD_END : TOLD_START));
    require(entry->record.exists && entry->record.step == container->step);
    require(entry->record.removing == container->removing);
    if (info->exit)
        check_exit(info, entry);
}

void ledger_check(void)
{
    const struct zone *zone = rig.zone;
    Hedge__V1__Zone__State state = zone->info->state;
    require(state >= ledger.seen_state && zone->removing >= ledger.seen_removing);
    ledger.seen_state = state;
    ledger.seen_removing = zone->removing;
    if (state >= ZONE_STATE(STOPPING)) {
        ledger.seen_reason = ledger.seen_reason ?: xstrdup(zone->info->reason);
        require(text_equal(zone->info->reason, ledger.seen_reason));
    }

    require(zone->gone == (ledger.told == TOLD_REMOVAL) && zone->gone != ledger.record.exists);
    require(ledger.record.state == state && ledger.record.removing == zone->removing);
    require(!zone_is_live(zone) || ledger.told == TOLD_START);
    require((state == ZONE_STATE(STOPPED)) == (ledger.told >= TOLD_END));
    require(state != ZONE_STATE(STOPPED) || (!rig.has_domain && !rig.has_disks && !zone_has_domain(zone)));
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        check_container(container);
}
