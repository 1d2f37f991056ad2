/* The containers' streams, on their way into the logs. */
#include "daemon/warden/log-segment.h"
#include "daemon/warden/warden.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/units.h"

#define RETRY_NS NS_PER_S

/* How long a hold waits for the next zoned, and for its reader to come back. */
#define HOLD_GRACE_NS (30 * NS_PER_S)

/* NOLINTNEXTLINE(misc-redundant-expression): two limits that happen to be equal */
static_assert(IDM_OUTPUT_MAX <= LOG_DATA_MAX, "a message fits a record");

struct container {
    struct receiver receiver;
    struct warden *warden;
    LIST_ENTRY(container) next;
    uint32_t number;
    struct log_writer *log;
    struct idm_stream *stream;
    bool failing, hold_lapses, hold_orphaned;
};

static int discard(void *self, const struct idm_message *message, struct err *e)
{
    (void)self, (void)message, (void)e;
    return IDM_CONSUMED;
}

/* For the stream of a container that was removed while its last output was on the way. */
static struct receiver discarder = {.received = discard};

static struct container *find(const struct warden *w, uint32_t number)
{
    struct container *container;
    LIST_FOREACH (container, &w->containers, next)
        if (container->number == number)
            break;
    return container;
}

bool containers_know(const struct warden *w, uint32_t number)
{
    return number != LOG_CONSOLE && number <= w->highest_container;
}

static bool has_exited(const struct container *container)
{
    return log_writer_last(container->log)->kind == LOG_EXIT;
}

static void note_failure(struct container *container, const struct err *failure)
{
    struct warden *w = container->warden;
    container->failing = true;
    if (!w->retry_at)
        w->retry_at = w->now + RETRY_NS;
    if (w->log_problem)
        return;
    log_error("zone %s: %s", w->config.zone, failure->text);
    w->log_problem = xstrdup(failure->text);
    w->status_due = true;
}

static void clear_failure(struct container *container)
{
    struct warden *w = container->warden;
    if (!container->failing)
        return;
    container->failing = false;
    const struct container *other;
    LIST_FOREACH (other, &w->containers, next)
        if (other->failing)
            return;
    free(pointer_take(w->log_problem));
    w->status_due = true;
}

static int record_from(const Hedge__Idm__FromZone *message, struct log_record *record, struct err *e)
{
    switch (message->kind_case) {
    case HEDGE__IDM__FROM_ZONE__KIND_OUTPUT:
        *record = (struct log_record){.kind = LOG_STDOUT, .data = message->output.data};
        record->size = message->output.len;
        return 0;
    case HEDGE__IDM__FROM_ZONE__KIND_ERROR_OUTPUT:
        *record = (struct log_record){.kind = LOG_STDERR, .data = message->error_output.data};
        record->size = message->error_output.len;
        return 0;
    case HEDGE__IDM__FROM_ZONE__KIND_EXIT:
        *record = (struct log_record){
            .kind = LOG_EXIT,
            .exit = {message->exit->wait_status, message->exit->oom_killed, message->exit->timed_out}};
        return 0;
    default:
        return check_refuse_kind(message, "on a container's stream", e);
    }
}

static int received(void *self, const struct idm_message *untrusted_message, struct err *e)
{
    struct container *container = self;
    struct warden *w = container->warden;
    scoped_message Hedge__Idm__FromZone *message = check_message(untrusted_message, e);
    struct log_record record = {0};
    if (!message || record_from(message, &record, e) < 0)
        return -1;
    if (has_exited(container))
        return check_refuse_kind(message, "after a container's exit", e);
    if (record.kind != LOG_EXIT && record.size == 0)
        return IDM_CONSUMED;
    uint64_t unpaid = w->log_budget.paid_until;
    if (record.kind != LOG_EXIT && !warden_may_log(w, &w->log_budget, record.size, w->log_rate, w->log_rate))
        return IDM_LATER;
    record.time_ns = realtime_ns();
    record.position = untrusted_message->end;
    warden_note_bulk(w);

    struct err failure;
    int logged =
        log_writer_append(container->log, &record, w->finishing || record.kind == LOG_EXIT, &failure);
    if (logged <= 0)
        w->log_budget.paid_until = unpaid;
    if (logged < 0)
        note_failure(container, &failure);
    else
        clear_failure(container);
    w->status_due |= has_exited(container);
    return logged > 0 ? IDM_CONSUMED : IDM_LATER;
}

static void closed(void *self)
{
    struct container *container = self;
    container->stream = NULL;
    clear_failure(container);
}

static struct container *find_or_open(struct warden *w, uint32_t number, struct err *e)
{
    struct container *container = find(w, number);
    if (container)
        return container;
    if (w->container_count >= IDM_CONTAINERS_MAX) {
        err_record(e, EMFILE, "the zone has more than %d containers", IDM_CONTAINERS_MAX);
        return NULL;
    }
    struct log_writer *log = log_writer_open(w->config.log_dir, number, w->config.log_size, e);
    if (!log)
        return NULL;
    container = xcalloc(1, sizeof *container);
    *container =
        (struct container){.receiver = {received, closed}, .warden = w, .number = number, .log = log};
    LIST_INSERT_HEAD(&w->containers, container, next);
    w->container_count++;
    w->highest_container = MAX(w->highest_container, number);
    return container;
}

static int recover_one(void *warden, uint32_t number, uint64_t segment, struct err *e)
{
    (void)segment;
    struct warden *w = warden;
    if (number != LOG_CONSOLE && !find_or_open(w, number, e))
        log_warning("zone %s: %s", w->config.zone, e->text);
    return 0;
}

/* A log that cannot be opened now is tried again when its stream begins. */
void containers_recover(struct warden *w)
{
    struct err e;
    if (segments_visit(w->config.log_dir, recover_one, w, &e) < 0)
        log_warning("zone %s: %s", w->config.zone, e.text);
}

int containers_accept(struct warden *w, struct idm_stream *stream, struct err *e)
{
    uint32_t number = idm_stream_id(stream);
    struct container *container = find_or_open(w, number, e);
    if (container) {
        container->stream = stream;
        idm_set_owner(stream, container);
        idm_skip_to(stream, log_writer_last(container->log)->position);
        return 0;
    }
    if (e->code != ENOENT)
        return -1;
    if (!containers_know(w, number))
        return err_set(e, EPROTO, "output of container %u, which was never created", number);
    idm_set_owner(stream, &discarder);
    return 0;
}

static void retry(struct container *container)
{
    if (container->stream)
        idm_retry(container->stream);
    container->warden->busy = true;
}

void containers_hold(struct warden *w, uint32_t number, uint64_t segment, bool lasting)
{
    struct err e;
    struct container *container = number == LOG_CONSOLE ? NULL : find_or_open(w, number, &e);
    if (!container)
        return;
    log_writer_hold(container->log, segment);
    container->hold_lapses = segment != LOG_NO_HOLD && !lasting;
    container->hold_orphaned = false;
    retry(container);
}

void containers_orphan_holds(struct warden *w)
{
    struct container *container;
    LIST_FOREACH (container, &w->containers, next)
        if ((container->hold_orphaned = container->hold_lapses))
            w->release_at = w->now + HOLD_GRACE_NS;
}

void containers_release_orphaned(struct warden *w)
{
    struct container *container;
    LIST_FOREACH (container, &w->containers, next)
        if (container->hold_orphaned)
            containers_hold(w, container->number, LOG_NO_HOLD, false);
}

void containers_retry(struct warden *w)
{
    struct container *container;
    LIST_FOREACH (container, &w->containers, next)
        retry(container);
}

static void container_free(struct container *container)
{
    LIST_REMOVE(container, next);
    container->warden->container_count--;
    log_writer_close(container->log);
    free(container);
}

void containers_forget(struct warden *w, uint32_t number)
{
    w->highest_container = MAX(w->highest_container, number);
    struct container *container = find(w, number);
    if (!container)
        return;
    if (container->stream)
        idm_set_owner(container->stream, &discarder);
    retry(container);
    clear_failure(container);
    w->status_due |= has_exited(container);
    container_free(container);
}

void containers_free(struct warden *w)
{
    for (struct container *container = LIST_FIRST(&w->containers), *next; container; container = next) {
        next = LIST_NEXT(container, next);
        container_free(container);
    }
}

size_t containers_list_exits(const struct warden *w, Hedge__Warden__ContainerExit *entries,
                             Hedge__Idm__Exit *exits)
{
    size_t count = 0;
    const struct container *container;
    LIST_FOREACH (container, &w->containers, next) {
        if (!has_exited(container))
            continue;
        const struct log_record *last = log_writer_last(container->log);
        hedge__idm__exit__init(&exits[count]);
        exits[count].wait_status = last->exit.wait_status;
        exits[count].oom_killed = last->exit.oom_killed;
        exits[count].timed_out = last->exit.timed_out;
        hedge__warden__container_exit__init(&entries[count]);
        entries[count].container = container->number;
        entries[count].time_ns = last->time_ns;
        entries[count].exit = &exits[count];
        count++;
    }
    return count;
}
