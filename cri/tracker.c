#include "cri/tracker.h"

#include "cri/follow.h"
#include "cri/inherit.h"
#include "lib/log.h"
#include "lib/text.h"
#include "lib/timer.h"
#include "lib/units.h"

enum { RETRY_MS = 500, DISCARD_RETRY_MS = 10000 };

static void on_retry(void *owner)
{
    tracker_start(owner);
}

static void retry_in(struct cri *cri, uint64_t delay_ms)
{
    timer_set(&cri->tracker_retry, cri->loop, delay_ms, on_retry, cri);
}

void tracker_retry(struct cri *cri)
{
    retry_in(cri, RETRY_MS);
}

static void on_discarded(void *owner, void *answer, const struct err *failure)
{
    (void)answer;
    struct cri *cri = owner;
    if (!failure || failure->code == ENOENT)
        return;
    log_warning("remove a zone without a pod, to be tried again: %s", failure->text);
    if (!cri->tracker_retry)
        retry_in(cri, DISCARD_RETRY_MS);
}

void tracker_discard_zone(struct cri *cri, const char *id)
{
    Hedge__V1__RemoveRequest request = HEDGE__V1__REMOVE_REQUEST__INIT;
    request.target = (char *)id;
    request.force = true;
    rpc_ask(NULL, on_zones(cri, "Remove"), &request, on_discarded, cri);
}

static void discard_orphan(struct cri *cri, const Hedge__V1__Zone *zone)
{
    if (zone->taken_over_at + HEIR_PATIENCE_NS < realtime_ns())
        tracker_discard_zone(cri, zone->id);
    else if (!cri->tracker_retry)
        retry_in(cri, DISCARD_RETRY_MS);
}

static const Hedge__V1__Container *container_in(const Hedge__V1__Zone *zone, const char *name)
{
    for (size_t i = 0; zone && i < zone->n_containers; i++)
        if (text_equal(zone->containers[i]->name, name))
            return zone->containers[i];
    return NULL;
}

/* A start whose answer was lost. zoned takes back one that it had not finished. */
static void settle_start(struct container *container, const Hedge__V1__Zone *zone)
{
    const Hedge__V1__Container *found = container_in(zone, container->record->name);
    if (found && found->started_at)
        follow_started(container, found->identity, found->started_at);
    else if (found)
        tracker_retry(container->pod->cri);
    else
        container_mark_unstarted(container);
}

static void compare_pod(struct pod *pod, const Hedge__V1__ZoneList *list)
{
    const Hedge__V1__Zone *zone = NULL;
    for (size_t i = 0; i < list->n_zones && !zone; i++)
        zone = text_equal(list->zones[i]->id, pod->record->id) ? list->zones[i] : NULL;
    if (pod->is_in_doubt && (!zone || zone->state >= HEDGE__V1__ZONE__STATE__STOPPING))
        pod_mark_stopped(pod);
    if (zone && pod->is_quarantine_in_doubt)
        pod_mark_quarantined(pod, zone->quarantine != NULL);
    struct container *container = NULL;
    TAILQ_FOREACH (container, &pod->containers, siblings) {
        if (container->is_in_doubt && container->record->stage == CONTAINER_STAGE(STARTING))
            settle_start(container, zone);
        follow_resume(container);
    }
}

static void on_list(void *owner, void *answer, const struct err *failure)
{
    struct cri *cri = owner;
    const Hedge__V1__ZoneList *list = answer;
    if (failure && failure->code != EHOSTDOWN)
        log_error("list the zones: %s", failure->text);
    cri->hears_zoned = list && cri->zone_events;
    if (!list) {
        tracker_retry(cri);
        return;
    }
    struct pod *pod = NULL;
    TAILQ_FOREACH (pod, &cri->pods, siblings)
        compare_pod(pod, list);
    for (size_t i = 0; i < list->n_zones; i++)
        if (text_equal(list->zones[i]->owner, ZONE_OWNER) && !pod_find(cri, list->zones[i]->id))
            discard_orphan(cri, list->zones[i]);
}

static void on_event(void *owner, const void *message)
{
    const Hedge__V1__Event *event = message;
    bool stops = text_equal(event->kind, "zone.stop"),
         quarantines = text_equal(event->kind, "zone.quarantine");
    struct pod *pod = stops || quarantines || text_equal(event->kind, "zone.release")
                          ? pod_find(owner, event->zone_id)
                          : NULL;
    if (!pod)
        return;
    if (!stops) {
        pod->is_quarantine_in_doubt = false;
        pod_mark_quarantined(pod, quarantines);
    } else if (pod->is_being_created) {
        pod->was_cut_short = true;
    } else {
        pod_mark_stopped(pod);
    }
}

static void on_events_ended(void *owner, const struct err *failure)
{
    struct cri *cri = owner;
    if (cri->hears_zoned)
        log_warning("%s", failure ? failure->text : "zoned's events ended");
    cri->hears_zoned = false;
    tracker_retry(cri);
}

void tracker_start(struct cri *cri)
{
    static const struct rpc_listener listener = {.received = on_event, .ended = on_events_ended};
    if (cri->zone_list) {
        tracker_retry(cri);
        return;
    }
    if (!cri->zone_events) {
        /* The list may be answered before this is. */
        Hedge__V1__EventsRequest request = HEDGE__V1__EVENTS_REQUEST__INIT;
        request.since = realtime_ns() - NS_PER_S;
        rpc_open(&cri->zone_events, on_zones(cri, "Events"), &request, false, &listener, cri);
    }
    /* The list says nothing about what is begun after this moment, or is still under way. */
    struct pod *pod = NULL;
    struct container *container = NULL;
    TAILQ_FOREACH (pod, &cri->pods, siblings) {
        pod->is_in_doubt = !pod->is_being_created;
        pod->is_quarantine_in_doubt = true;
        TAILQ_FOREACH (container, &pod->containers, siblings)
            container->is_in_doubt =
                container->record->stage == CONTAINER_STAGE(STARTING) && !container->is_being_started;
    }
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    rpc_ask(&cri->zone_list, on_zones(cri, "List"), &empty, on_list, cri);
}
