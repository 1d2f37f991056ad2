/* Tells a zone its size, whenever that differs from what it last heard. */
#include "daemon/resources/internal.h"
#include "daemon/warden-link.h"
#include "lib/log.h"

static Hedge__Idm__Size size_of(const struct zone *zone)
{
    const Hedge__V1__Zone *info = zone->info;
    Hedge__Idm__Size size = HEDGE__IDM__SIZE__INIT;
    size.memory_limit = info->memory_bytes;
    size.memory_ceiling = zone->resources.ceiling;
    size.memory_request = memory_request_of(zone, 0);
    size.holds_still = zone->resources.holds_still;
    size.most_cpus = howmany(info->cpu_millis, 1000);
    size.usual_cpus = resources_usual_cpus(zone);
    size.least_cpus =
        MIN(MAX(info->terms ? howmany(info->terms->cpu_request_millis, 1000) : 0, 1), size.usual_cpus);
    return size;
}

static bool has_news(const struct zone *zone)
{
    const Hedge__Idm__Size now = size_of(zone), *told = &zone->resources.told;
    return zone->resources.give_back || now.memory_limit != told->memory_limit ||
           now.memory_ceiling != told->memory_ceiling || now.memory_request != told->memory_request ||
           now.least_cpus != told->least_cpus || now.usual_cpus != told->usual_cpus ||
           now.most_cpus != told->most_cpus || now.holds_still != told->holds_still;
}

Hedge__Idm__Size *resources_first_size(struct zone *zone)
{
    zone->resources.told = size_of(zone);
    return &zone->resources.told;
}

bool resources_are_settled(const struct zone *zone)
{
    return !zone->resources.call && !has_news(zone);
}

static void on_lost(void *owner)
{
    struct zone *zone = owner;
    connection_close(&zone->resources.call);
    zone->resources.told.memory_limit = 0;
    timer_set(&zone->resources.retry, zone->zoned->loop, CALL_RETRY_MS, zone_on_timer, zone);
}

static void on_answer(void *owner, const void *message)
{
    struct zone *zone = owner;
    const Hedge__Idm__FromZone *answer = warden_answer(message);
    zone->resources.refusal = (struct err){0};
    if (answer->kind_case == FROM_ZONE(FAILURE)) {
        err_record(&zone->resources.refusal, EIO, "zone %s did not take its new size: %.300s",
                   zone->info->name, answer->failure->text);
        log_warning("%s", zone->resources.refusal.text);
    }
    connection_close(&zone->resources.call);
    zone_changed(zone);
}

void telling_advance(struct zone *zone)
{
    static const struct connection_observer observer = {.received = on_answer, .lost = on_lost};
    struct zone_resources *resources = &zone->resources;
    /* A kernel that is not elastic has to have its memory before its containers may use it. */
    if (!zone->configured || resources->retry || resources->grows_until || !has_news(zone))
        return;
    /* The last call may be stuck for want of the memory that this one denies. */
    connection_close(&resources->call);
    Hedge__Idm__Resize resize = HEDGE__IDM__RESIZE__INIT;
    resources->told = size_of(zone);
    resize.size = &resources->told;
    resize.give_back = resources->give_back;
    resources->give_back = false;
    struct err ignored;
    if (!(resources->call =
              warden_call(zone, to_zone(RESIZE_ZONE, .resize_zone = &resize), &observer, zone, &ignored)))
        on_lost(zone);
}
