/* A zone with `sleep_after_ms` is idle after that long without packets, calls or work of its own. */
#include "daemon/network/dialling.h"
#include "daemon/network/network.h"
#include "daemon/sleep/internal.h"
#include "lib/message.h"
#include "lib/units.h"

enum { BUSY_ONE_IN = 10, LOOK_AGAIN_MS = 2000, REST_ONE_IN = 8, DEBT_MAX_MS = 24 * 3600 * 1000 };
enum { AFTER_PROBE_MS = 10000 };

void sleep_note_use(struct zone *zone)
{
    struct idleness *idle = &zone->sleep.idle;
    if (!zone->info->sleep_after_ms)
        return;
    connection_close(&idle->watch);
    timer_cancel(&idle->timer);
    *idle = (struct idleness){0};
    zone->sleep.is_only_probed = false;
    zone_changed(zone);
}

void idle_note_probe(struct zone *zone, const Hedge__Net__HttpsProbe *probe)
{
    struct zone_sleep *state = &zone->sleep;
    Hedge__Net__Probes *known = state->probes =
        state->probes ?: message_copy(&(Hedge__Net__Probes)HEDGE__NET__PROBES__INIT);
    if (net_probe_is_among(probe, known))
        return;
    /* It would wake the zone again and again. */
    if (!probe->request.len || probe->request.len > PROBE_REQUEST_MAX || known->n_https == HTTPS_PROBES_MAX) {
        known->tls_is_use = true;
        return;
    }
    known->https = xreallocarray(known->https, known->n_https + 1, sizeof(void *));
    known->https[known->n_https++] = message_copy(probe);
    state->is_only_probed = true;
}

Hedge__Net__Probes idle_probes_to_answer(const struct zone *zone)
{
    Hedge__Net__Probes probes = HEDGE__NET__PROBES__INIT;
    probes.https = zone->sleep.probes ? zone->sleep.probes->https : NULL;
    probes.n_https = zone->sleep.probes_passed;
    probes.others_may_fail = zone->sleep.is_unasked;
    return probes;
}

static void forget_probes(struct zone_sleep *state)
{
    message_free(pointer_take(state->probes));
    state->probes_passed = 0;
}

/* One of a container that has ended would fail each trial. */
static void review_probes(struct zone *zone)
{
    size_t running = 0;
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        running += !container_has_exited(container);
    if (running < zone->sleep.containers_probed)
        forget_probes(&zone->sleep);
    zone->sleep.containers_probed = running;
}

void idle_abandon(struct zone *zone)
{
    struct zone_sleep *state = &zone->sleep;
    connection_close(&state->idle.watch);
    timer_cancel(&state->idle.timer);
    state->idle = (struct idleness){0};
    forget_probes(state);
}

/* Otherwise a zone could outdo its limit by dawdling, again and again. */
void idle_charge_uncapped_time(struct zone *zone, uint64_t until)
{
    struct zone_sleep *state = &zone->sleep;
    uint64_t millis = MAX(zone->info->cpu_millis, 1), surplus = roundup(millis, 1000) - millis;
    uint64_t uncapped_ms = state->uncapped_since ? (until - state->uncapped_since) / NS_PER_MS : 0;
    state->uncapped_since = 0;
    state->debt_ms = (uint32_t)MIN(state->debt_ms + uncapped_ms * surplus / millis, DEBT_MAX_MS);
}

static uint64_t cpu_time(const struct zone *zone)
{
    struct xen_domain domain = {0};
    xen_find_domain(zone->zoned->xen, zone->info->domain, &domain, &(struct err){0});
    return domain.cpu_ns;
}

static void on_silence(void *owner)
{
    struct zone *zone = owner;
    struct idleness *idle = &zone->sleep.idle;
    connection_close(&idle->watch);
    zone_changed(zone);
    if (cpu_time(zone) - idle->cpu_ns > (monotonic_ns() - idle->since) / BUSY_ONE_IN ||
        dialling_is_busy(zone))
        sleep_note_use(zone);
    else if (zone->exec_count || zone->dial_count)
        idle->has_waited = true; /* for a probe; the end of any other is a use */
    else
        idle->is_reached = true;
}

/* A zone that is in use is not watched for a while, which spares its packets the copying. */
static void on_watch_lost(void *owner)
{
    struct zone *zone = owner;
    sleep_note_use(zone);
    timer_set(&zone->sleep.idle.timer, zone->zoned->loop,
              MAX(LOOK_AGAIN_MS, zone->info->sleep_after_ms / REST_ONE_IN), zone_on_timer, zone);
}

static void on_answer(void *owner, const void *message)
{
    struct zone *zone = owner;
    if (((const Hedge__Net__Answer *)message)->kind_case != NET_ANSWER(DONE)) {
        on_watch_lost(zone);
        return;
    }
    zone->sleep.probes_passed = zone->sleep.probes ? zone->sleep.probes->n_https : 0;
    on_silence(zone);
}

static uint32_t silence_needed_ms(const struct zone *zone)
{
    const struct zone_sleep *state = &zone->sleep;
    uint32_t asked_ms = zone->info->sleep_after_ms;
    return MAX(state->is_only_probed ? MIN(asked_ms, AFTER_PROBE_MS) : asked_ms, state->debt_ms);
}

void idle_advance(struct zone *zone)
{
    static const struct connection_observer observer = {.received = on_answer, .lost = on_watch_lost};
    struct idleness *idle = &zone->sleep.idle;
    if (!zone->info->sleep_after_ms || !zone_is_live(zone) || idle->is_reached || idle->watch || idle->timer)
        return;
    uint32_t duration_ms = idle->has_waited ? LOOK_AGAIN_MS : silence_needed_ms(zone);
    if (!idle->has_waited) {
        *idle = (struct idleness){.since = monotonic_ns(), .cpu_ns = cpu_time(zone)};
        review_probes(zone);
    }
    if (!zone->info->n_addresses)
        timer_set(&idle->timer, zone->zoned->loop, duration_ms, on_silence, zone);
    else if (!(idle->watch =
                   network_ask(zone->zoned,
                               net_request(SILENCE_MS, .silence_ms = duration_ms, .zone = zone->info->id,
                                           .probes = idle->has_waited ? NULL : zone->sleep.probes),
                               &observer, zone, &(struct err){0})))
        on_watch_lost(zone);
}
