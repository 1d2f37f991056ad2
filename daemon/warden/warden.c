/* The loop, and the link's way from hello to its end. */
#include "daemon/warden/warden.h"

#include <limits.h>
#include <malloc.h>
#include <sys/epoll.h>

#include "lib/log.h"
#include "lib/units.h"

#define QUIESCE_DEADLINE_NS (500 * NS_PER_MS)
#define TRIM_AFTER_NS NS_PER_S
#define RATE_RETRY_NS (100 * NS_PER_MS)

enum { RECORD_PRICE = 64 }; /* in bytes, so that tiny ones are not free */

/* A stopped zone's ring needs fewer; the bound is for a zone that turns out to be running. */
enum { FINISH_PUMPS_MAX = 256, EVENTS_PER_TURN = 32 };

static int stream_opened(void *warden, struct idm_stream *stream, struct err *e)
{
    struct warden *w = warden;
    if (idm_stream_id(stream) != IDM_REPORT_STREAM)
        return containers_accept(w, stream, e);
    idm_set_owner(stream, &w->report);
    return 0;
}

static int stream_received(void *owner, const struct idm_message *message, struct err *e)
{
    const struct receiver *receiver = owner;
    return receiver->received(owner, message, e);
}

static void stream_closed(void *owner)
{
    const struct receiver *receiver = owner;
    if (receiver->closed)
        receiver->closed(owner);
}

int warden_watch(struct warden *w, struct watch *watch, struct err *e)
{
    struct epoll_event event = {.events = watch->events, .data.ptr = watch};
    return epoll_ctl(w->epoll, EPOLL_CTL_ADD, watch->fd, &event) < 0 ? err_sys(e, "watch a descriptor") : 0;
}

struct warden *warden_new(const struct warden_config *config, struct err *e)
{
    static const struct idm_handlers handlers = {
        .opened = stream_opened, .received = stream_received, .closed = stream_closed};
    struct warden *w = xcalloc(1, sizeof *w);
    w->config = *config;
    w->now = config->clock();
    w->busy = true;
    w->link = idm_new(IDM_WARDEN, config->instance, &handlers, w);
    w->listener = (struct watch){config->listener, EPOLLIN, connections_accept, w};
    report_init(w);
    if ((w->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0) {
        err_record_errno(e, errno, "create the event loop");
    } else if (warden_watch(w, &w->listener, e) == 0) {
        containers_recover(w);
        return w;
    }
    warden_free(w);
    return NULL;
}

void warden_free(struct warden *w)
{
    struct connection *c;
    LIST_FOREACH (c, &w->connections, next)
        connection_close(c);
    connections_settle(w);
    idm_free(w->link);
    containers_free(w);
    log_writer_close(w->console.log);
    fd_close(&w->epoll);
    free(w->report.usage);
    free(w->broken);
    free(w->log_problem);
    free(w);
}

void warden_attach(struct warden *w, const struct idm_memory *rings)
{
    idm_attach(w->link, rings);
    w->has_rings = true;
    /* Otherwise the hello, or the silence, will say so soon enough. */
    w->status_due |= w->report.silent;
}

void warden_note_bulk(struct warden *w)
{
    w->trim_at = w->now + TRIM_AFTER_NS;
}

bool warden_may_log(struct warden *w, struct budget *budget, size_t size, uint64_t rate, uint64_t burst)
{
    if (!rate || w->finishing ||
        budget_pay(budget, w->now, (size + RECORD_PRICE) * NS_PER_S / rate, burst * NS_PER_S / rate))
        return true;
    w->retry_at = MIN(w->retry_at ?: UINT64_MAX, w->now + RATE_RETRY_NS);
    return false;
}

void warden_break(struct warden *w, const struct err *reason)
{
    w->broken = xasprintf("the link to the zone is broken: %s", reason->text);
    log_error("zone %s: %s", w->config.zone, w->broken);
    w->status_due = true;
    struct connection *c;
    LIST_FOREACH (c, &w->connections, next)
        if (c->state == PEER_CALL)
            call_fail(c, w->broken);
}

void warden_stop(struct warden *w)
{
    if (!w->stop_at)
        w->stop_at = w->now + QUIESCE_DEADLINE_NS;
    if (idm_state(w->link) == IDM_UP)
        idm_quiesce(w->link);
}

/* Returns whether more is waiting. */
static bool pump(struct warden *w)
{
    struct err e;
    int more = idm_pump(w->link, &e);
    if (more < 0) {
        warden_break(w, &e);
    } else if (!w->was_up && idm_state(w->link) != IDM_DOWN) {
        w->was_up = w->status_due = true;
        report_heard(w);
    }
    return more > 0;
}

static void finish(struct warden *w)
{
    if (w->config.find_rings)
        w->config.find_rings(w->config.context);
    console_drain(w);
    containers_retry(w);
    struct connection *c;
    LIST_FOREACH (c, &w->connections, next)
        if (c->stream)
            idm_retry(c->stream);
    idm_salvage(w->link);
    for (int round = 0; round < FINISH_PUMPS_MAX && pump(w); round++)
        continue;
    w->done = true;
}

static int sleep_ms(const struct warden *w)
{
    const uint64_t deadlines[] = {w->stop_at, w->retry_at, w->trim_at, w->release_at, report_deadline(w)};
    uint64_t first = UINT64_MAX;
    for (size_t i = 0; i < COUNT_OF(deadlines); i++)
        if (deadlines[i])
            first = MIN(first, deadlines[i]);
    if (first == UINT64_MAX)
        return -1;
    return first <= w->now ? 0 : (int)MIN((first - w->now) / NS_PER_MS + 1, (uint64_t)INT_MAX);
}

static bool expires(const struct warden *w, uint64_t *deadline)
{
    if (!*deadline || *deadline > w->now)
        return false;
    *deadline = 0;
    return true;
}

static void run_timers(struct warden *w)
{
    if (expires(w, &w->retry_at)) {
        containers_retry(w);
        console_drain(w);
    }
    if (expires(w, &w->release_at))
        containers_release_orphaned(w);
    if (expires(w, &w->trim_at))
        malloc_trim(0);
    report_judge_silence(w);
    if (w->stop_at && (w->now >= w->stop_at || idm_state(w->link) != IDM_QUIESCING))
        w->done = true;
}

int warden_turn(struct warden *w, bool may_sleep, struct err *e)
{
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(w->epoll, events, EVENTS_PER_TURN, may_sleep && !w->busy ? sleep_ms(w) : 0);
    if (count < 0 && errno != EINTR)
        return err_sys(e, "wait for events");
    w->now = w->config.clock();
    for (int i = 0; i < count; i++) {
        const struct watch *watch = events[i].data.ptr;
        watch->ready(watch->owner, events[i].events);
    }
    if (w->finishing)
        finish(w);
    w->busy = pump(w);
    run_timers(w);
    control_report(w);
    connections_settle(w);
    return 0;
}
