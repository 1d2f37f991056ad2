#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "daemon/events.h"
#include "daemon/job.h"
#include "daemon/life.h"
#include "daemon/process.h"
#include "daemon/records.h"
#include "daemon/restart.h"
#include "daemon/volume/volumes.h"
#include "daemon/warden-link.h"
#include "daemon/warden/log.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/units.h"

/* After SIGKILL, how long a zone with nothing else to lose gets before it is destroyed. */
enum { KILL_TIMEOUT_MS = 5000 };

static void reach_step(struct container *container, enum container_step step)
{
    container->step = step;
    if (step >= STEP_STARTED)
        timer_cancel(&container->deadline);
    if (step == STEP_RELEASED)
        container->slot = 0;
    records_note_container(container);
    zone_changed(container->zone);
}

static void end_with(struct container *container, const Hedge__V1__Exit *exit, uint64_t time,
                     enum container_step step)
{
    bool ran = container->info->state == CONTAINER_STATE(RUNNING);
    container->info->state = CONTAINER_STATE(EXITED);
    container->info->exit = message_copy(exit);
    container->info->exited_at = time;
    container->removing |= !ran;
    connection_close(&container->call);
    timer_cancel(&container->grace);
    reach_step(container, step);
    volumes_sweep(container->zone);
    if (ran)
        events_emit_container(container, "container.exit");
}

static void fail_start(struct container *container, uint32_t code, const char *why, enum container_step step)
{
    Hedge__V1__Exit exit = exit_make(code, "StartError", why);
    end_with(container, &exit, realtime_ns(), step);
    if (restart_is_under_way(container->zone))
        zone_stop(container->zone, "it could not be restarted: %s", why);
}

static void on_deadline(void *owner)
{
    struct container *container = owner;
    struct zone *zone = container->zone;
    /* It is told nothing meanwhile. */
    if (zone->info->quarantine || monotonic_ns() < zone->quarantine.spared_until) {
        container_set_deadline(container);
        return;
    }
    const char *name = container->info->name;
    double allowed = (double)zone->zoned->settings->zones.start_timeout / 1000;
    zone->wants_last_words |= zone->info->state == ZONE_STATE(STARTING);
    if (container->step == STEP_STARTED)
        zone_stop(zone, "it did not end container %s after SIGKILL", name);
    else if (container->step == STEP_ENDED)
        zone_stop(zone, "it did not let go of container %s within %g s", name, allowed);
    else if (zone->info->state == ZONE_STATE(STARTING) && !zone_has_booted(zone))
        zone_stop(zone, "it did not boot within %g s (zones.start_timeout): %s", allowed,
                  zone_boot_obstacle(zone));
    else
        zone_stop(zone, "it did not start container %s within %g s (zones.start_timeout)", name, allowed);
}

static void set_deadline(struct container *container, uint64_t delay_ms)
{
    if (!container->deadline)
        timer_set(&container->deadline, container->zone->zoned->loop, delay_ms, on_deadline, container);
}

void container_set_deadline(struct container *container)
{
    set_deadline(container, container->zone->zoned->settings->zones.start_timeout);
}

static void mark_started(struct container *container)
{
    struct zone *zone = container->zone;
    container->info->state = CONTAINER_STATE(RUNNING);
    container->info->started_at = realtime_ns();
    reach_step(container, STEP_STARTED);
    zone_container_started(zone);
    events_emit_container(container, "container.start");
}

void container_exited(struct container *container, const Hedge__Idm__Exit *exit, uint64_t time)
{
    /* The exit has a stream of its own, so it can overtake the answer to the start. */
    if (container->step == STEP_PLACED)
        mark_started(container);
    if (container->step != STEP_STARTED)
        return;
    Hedge__V1__Exit converted = exit_from_zone(exit);
    end_with(container, &converted, MAX(time, container->info->started_at), STEP_ENDED);
}

void container_outlived_zone(struct container *container)
{
    struct zone *zone = container->zone;
    struct log_record record;
    struct err ignored; /* without a readable exit record, it ended with its zone */
    if (!container_has_exited(container) &&
        log_find_exit(zone->log_directory, container->number, &record, &ignored) > 0) {
        Hedge__Idm__Exit exit = HEDGE__IDM__EXIT__INIT;
        exit.wait_status = record.exit.wait_status;
        exit.oom_killed = record.exit.oom_killed;
        container_exited(container, &exit, record.time_ns);
    }
    connection_close(&container->call);
    if (container->info->state == CONTAINER_STATE(STARTING)) {
        container->start_errno = zone->start_errno;
        fail_start(container, EXIT_START_FAILED, zone->info->reason, STEP_RELEASED);
    } else if (container->info->state == CONTAINER_STATE(RUNNING)) {
        Hedge__V1__Exit exit = exit_with_zone(zone->info);
        end_with(container, &exit, realtime_ns(), STEP_RELEASED);
    } else if (container->step != STEP_RELEASED) {
        reach_step(container, STEP_RELEASED);
    }
}

static void on_placed(struct job *job, const struct err *failure)
{
    struct container *container = job->container;
    container->image_extent = job->extents[DISK_IMAGES];
    container->scratch_extent = job->extents[DISK_WRITES];
    container->step = STEP_PLACED;
    warden_update_hold(container); /* only now is there a log to hold */
    /* Unless this is on record, a later zoned would not know that the zone may have started it. */
    struct err e;
    if (!failure && records_save_container(container, &e) < 0)
        failure = &e;
    if (failure) {
        container->start_errno = failure->code;
        fail_start(container, EXIT_START_FAILED, failure->text, STEP_UNUSED);
    }
}

static void on_cleared(struct job *job, const struct err *failure)
{
    if (failure)
        log_error("zone %s: %s", job->zone->info->name, failure->text);
    reach_step(job->container, STEP_RELEASED);
}

/* Each request can be repeated, and is until it is done or its deadline passes. */
static void on_call_lost(void *owner)
{
    struct container *container = owner;
    connection_close(&container->call);
    timer_set(&container->retry, container->zone->zoned->loop, CALL_RETRY_MS, zone_on_timer, container->zone);
}

static void on_answer(void *owner, const void *message)
{
    struct container *container = owner;
    const Hedge__Idm__FromZone *answer = warden_answer(message);
    bool failed = answer->kind_case == FROM_ZONE(FAILURE);
    if (failed && container->step != STEP_PLACED) {
        on_call_lost(container);
        return;
    }
    connection_close(&container->call);
    zone_changed(container->zone);
    if (answer->kind_case == FROM_ZONE(IDENTITY) && !container->info->identity)
        container->info->identity = message_copy(answer->identity);
    if (failed)
        fail_start(container, exit_code_for_failure(answer->failure), answer->failure->text, STEP_ENDED);
    else if (container->step == STEP_PLACED)
        mark_started(container);
    else if (container->step == STEP_ENDED)
        reach_step(container, STEP_UNUSED);
    else if (container->pending_signal == container->sent_signal)
        container->pending_signal = 0;
}

static void ask(struct container *container, const Hedge__Idm__ToZone *request)
{
    static const struct connection_observer observer = {.received = on_answer, .lost = on_call_lost};
    struct err ignored;
    container->call = warden_call(container->zone, request, &observer, container, &ignored);
    if (!container->call)
        on_call_lost(container);
}

static void ask_start(struct container *container)
{
    Hedge__Idm__TerminalSize size;
    Hedge__Idm__Process process = process_for_zone(container->info->process, &size);
    Hedge__Idm__Extent image = extent_for_zone(container->image_extent);
    Hedge__Idm__Extent scratch = extent_for_zone(container->scratch_extent);
    Hedge__Idm__StartContainer start = HEDGE__IDM__START_CONTAINER__INIT;
    start.container = container->number;
    start.process = &process;
    start.image = &image;
    start.scratch = &scratch;
    start.privileged = container->info->privileged;
    start.memory_limit = container->info->memory_limit;
    start.cpu_limit_millis = container->info->cpu_limit_millis;
    Hedge__V1__Confinement confinement;
    char process_target[16];
    if (container->info->confinement) {
        confinement = *container->info->confinement;
        snprintf(process_target, sizeof process_target, "%u", container->process_target);
        confinement.process_target = container->process_target ? process_target : "";
        start.confinement = &confinement;
    }
    start.n_mounts = container->info->n_mounts;
    scoped_free Hedge__Idm__Mount **mounts = start.mounts = xcalloc(start.n_mounts, sizeof *mounts);
    for (size_t i = 0; i < start.n_mounts; i++)
        mounts[i] = volumes_mount_for_zone(container->zone, container->info->mounts[i]);
    ask(container, to_zone(START, .start = &start));
    for (size_t i = 0; i < start.n_mounts; i++)
        message_free(mounts[i]);
}

static void start_when_ready(struct container *container)
{
    struct err e;
    int ready = volumes_are_ready(container, &e);
    if (ready > 0) {
        ask_start(container);
    } else if (ready < 0) {
        container->start_errno = e.code;
        fail_start(container, EXIT_START_FAILED, e.text, STEP_ENDED);
    }
}

static void ask_signal(struct container *container)
{
    Hedge__Idm__SignalContainer signal = HEDGE__IDM__SIGNAL_CONTAINER__INIT;
    signal.container = container->number;
    signal.signal = (uint32_t)container->pending_signal;
    container->sent_signal = container->pending_signal;
    ask(container, to_zone(SIGNAL, .signal = &signal));
}

static void ask_removal(struct container *container)
{
    Hedge__Idm__RemoveContainer remove = HEDGE__IDM__REMOVE_CONTAINER__INIT;
    remove.container = container->number;
    container_set_deadline(container);
    ask(container, to_zone(REMOVE, .remove = &remove));
}

static void delete_container(struct container *container)
{
    struct err e;
    if (log_remove(container->zone->log_directory, container->number, &e) < 0 ||
        records_delete_container(container, &e) < 0)
        log_error("zone %s: remove %s: %s", container->zone->info->name, container->info->name, e.text);
    warden_forget(container);
    if (container->info->started_at)
        events_emit_container(container, "container.remove");
    container_unlist(container);
}

bool container_is_unclaimed(const struct container *container)
{
    return LIST_EMPTY(&container->claims) && !container->zone->client_grace;
}

void container_advance(struct container *container)
{
    struct zone *zone = container->zone;
    bool can_ask = !container->call && !container->retry && zone_takes_calls(zone);
    if (container->step == STEP_STARTED && container->removing)
        container_stop(container, 0);

    if (container->step == STEP_NEW && !zone->working && container->removing)
        fail_start(container, EXIT_START_FAILED, "it was removed", STEP_UNUSED);
    else if (container->step == STEP_NEW && !zone->working)
        job_start(zone, container, job_place_container, on_placed);
    else if (container->step == STEP_PLACED && container->removing)
        fail_start(container, EXIT_START_FAILED, "it was removed", STEP_ENDED);
    else if (container->step == STEP_PLACED && can_ask)
        start_when_ready(container);
    else if (container->step == STEP_STARTED && can_ask && container->pending_signal)
        ask_signal(container);
    else if (container->step == STEP_ENDED && can_ask)
        ask_removal(container);
    else if (container->step == STEP_UNUSED && !zone->working)
        job_start(zone, container, job_clear_container, on_cleared);
    else if (container->step == STEP_RELEASED && !zone->removing &&
             (container->removing || (container->info->auto_remove && container_is_unclaimed(container))))
        delete_container(container);
}

static void on_grace_over(void *owner)
{
    struct container *container = owner, *other = NULL;
    struct zone *zone = container->zone;
    uint64_t patience = KILL_TIMEOUT_MS;
    TAILQ_FOREACH (other, &zone->containers, siblings)
        if (!container_has_exited(other) && !other->killed && other != container)
            patience = MAX(patience, zone->zoned->settings->heartbeat.deadline);
    container->pending_signal = SIGKILL;
    container->killed = true;
    warden_update_hold(container);
    set_deadline(container, patience);
    zone_changed(zone);
}

void container_stop(struct container *container, uint64_t grace_ms)
{
    uint64_t kill_at = monotonic_ns() + grace_ms * NS_PER_MS;
    if (container->step != STEP_STARTED || (container->kill_at && container->kill_at <= kill_at))
        return;
    if (!container->kill_at && grace_ms)
        container->pending_signal = (int)container->info->stop_signal;
    container->kill_at = kill_at;
    timer_set(&container->grace, container->zone->zoned->loop, grace_ms, on_grace_over, container);
    zone_changed(container->zone);
}

void container_stop_or_abort(struct container *container, uint64_t grace_ms)
{
    if (container->info->state == CONTAINER_STATE(STARTING))
        container_remove(container);
    else
        container_stop(container, grace_ms);
}

void container_remove(struct container *container)
{
    container->removing = true;
    records_note_container(container);
    zone_changed(container->zone);
}
