/* Profile: a thread samples a zone's vCPUs in short rounds, between which the loop passes on what it saw. */
#include <string.h>
#include <time.h>

#include "daemon/api/api.h"
#include "daemon/job.h"
#include "daemon/lookup.h"
#include "daemon/symbols.h"
#include "lib/file.h"
#include "lib/message.h"
#include "lib/units.h"

enum { USUAL_HERTZ = 99, HERTZ_MAX = 999, ROUND_MS = 500, ROUND_STACKS_MAX = 1024 };

struct profiling {
    struct rpc_call *call;
    struct zone *zone;
    struct watch watch;
    bool is_sampling, is_cancelled;

    /* The thread's, during a round. */
    struct xen_sampler *sampler;
    char *kernel_path; /* until its symbols are read */
    struct symbols symbols;
    uint64_t period_ns, duration_ns, next_at, end_at;
    struct tally {
        struct stack stack;
        uint64_t count;
    } * tallies;
    size_t tally_count;
    Hedge__V1__ProfileBatch *batch;
};

static void count_stack(void *context, const struct stack *stack)
{
    struct profiling *profiling = context;
    struct tally *tally = profiling->tallies, *end = tally + profiling->tally_count;
    while (tally < end && memcmp(&tally->stack, stack, sizeof *stack) != 0)
        tally++;
    if (tally == end) {
        profiling->tallies = xreallocarray(profiling->tallies, profiling->tally_count + 1, sizeof *tally);
        tally = &profiling->tallies[profiling->tally_count++];
        *tally = (struct tally){*stack, 0};
    }
    tally->count++;
}

static void fold_tallies(struct profiling *profiling)
{
    Hedge__V1__ProfileBatch *batch = profiling->batch;
    batch->stacks = xcalloc(profiling->tally_count + 1, sizeof(void *));
    for (; batch->n_stacks < profiling->tally_count; batch->n_stacks++) {
        const struct tally *tally = &profiling->tallies[batch->n_stacks];
        Hedge__V1__SampledStack stack = HEDGE__V1__SAMPLED_STACK__INIT;
        scoped_free char *frames = symbols_fold(&profiling->symbols, &tally->stack);
        stack.frames = frames, stack.count = tally->count;
        batch->stacks[batch->n_stacks] = message_copy(&stack);
    }
    profiling->tally_count = 0;
}

static int sample_round(void *context, struct err *e)
{
    struct profiling *profiling = context;
    scoped_free char *kernel_path = pointer_take(profiling->kernel_path);
    if (kernel_path && symbols_read(&profiling->symbols, kernel_path, e) < 0)
        return -1;
    if (kernel_path) {
        profiling->next_at = monotonic_ns();
        profiling->end_at = profiling->next_at + profiling->duration_ns;
    }
    profiling->batch->lacks_symbols = profiling->symbols.count == 0;
    uint64_t until =
        MIN(profiling->end_at, MAX(monotonic_ns() + ROUND_MS * NS_PER_MS, profiling->next_at + 1));
    int result = 0;
    while (result == 0 && profiling->next_at < until && profiling->tally_count < ROUND_STACKS_MAX) {
        struct timespec due = {(time_t)(profiling->next_at / NS_PER_S),
                               (long)(profiling->next_at % NS_PER_S)};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        result = xen_sample(profiling->sampler, count_stack, profiling, e);
        /* Catching up would keep the zone paused. */
        uint64_t missed =
            (MAX(monotonic_ns(), profiling->next_at) - profiling->next_at) / profiling->period_ns;
        profiling->batch->missed_samples += missed;
        profiling->next_at += (missed + 1) * profiling->period_ns;
    }
    fold_tallies(profiling);
    return result;
}

static void profiling_end(struct profiling *profiling, const struct err *failure)
{
    scoped_free char *mark = zone_sampling_mark(profiling->zone);
    unlink(mark);
    rpc_finish(profiling->call, failure);
    xen_sampler_close(profiling->sampler);
    symbols_free(&profiling->symbols);
    profiling->zone->is_sampled = false;
    zone_unwatch(profiling->zone, &profiling->watch);
    free(profiling->tallies);
    free(profiling->kernel_path);
    free(profiling);
}

static void advance(void *owner);

static void on_round_over(void *owner, const struct err *failure)
{
    struct profiling *profiling = owner;
    scoped_message Hedge__V1__ProfileBatch *batch = pointer_take(profiling->batch);
    profiling->is_sampling = false;
    if (!profiling->is_cancelled)
        rpc_send(profiling->call, batch);
    if (failure && failure->code != ESRCH && zone_is_live(profiling->zone))
        profiling_end(profiling, failure);
    else if (failure || profiling->next_at >= profiling->end_at)
        profiling_end(profiling, NULL);
    else
        advance(profiling);
}

static void advance(void *owner)
{
    struct profiling *profiling = owner;
    if (profiling->is_sampling)
        return;
    if (profiling->is_cancelled || !zone_is_live(profiling->zone)) {
        profiling_end(profiling, NULL);
    } else if (!rpc_is_congested(profiling->call)) {
        profiling->is_sampling = true;
        profiling->batch = message_copy(&(Hedge__V1__ProfileBatch)HEDGE__V1__PROFILE_BATCH__INIT);
        mailbox_run(profiling->zone->zoned->mailbox, sample_round, on_round_over, profiling);
    }
}

static void on_cancelled(void *owner)
{
    ((struct profiling *)owner)->is_cancelled = true;
    advance(owner);
}

static int prepare(struct profiling *profiling, const Hedge__V1__ProfileRequest *request, struct err *e)
{
    struct zone *zone = profiling->zone;
    if (request->hertz > HERTZ_MAX)
        return err_set(e, EINVAL, "%u samples a second are over the limit of %d", request->hertz, HERTZ_MAX);
    if (request->duration_ms == 0)
        return err_set(e, EINVAL, "a profile needs a duration");
    if (!zone_is_live(zone))
        return err_set(e, ESRCH, "zone %s is not running", zone->info->name);
    if (zone->is_sampled)
        return err_set(e, EBUSY, "zone %s is being profiled already", zone->info->name);
    scoped(kernel_free) struct kernel kernel = {0};
    scoped_free char *mark = zone_sampling_mark(zone);
    if (images_find_kernel(zone->zoned->images, zone->info->kernel_id, &kernel, e) < 0 ||
        file_replace(mark, "", 0, 0600, e) < 0)
        return -1;
    if (!(profiling->sampler = xen_sampler_open(zone->info->domain, e))) {
        unlink(mark);
        return -1;
    }
    profiling->kernel_path = pointer_take(kernel.elf_path);
    profiling->period_ns = NS_PER_S / (request->hertz ?: USUAL_HERTZ);
    profiling->duration_ns = request->duration_ms * NS_PER_MS;
    return 0;
}

void api_profile(struct rpc_call *call, const void *message, void *service)
{
    static const struct rpc_observer client = {.drained = advance, .cancelled = on_cancelled};
    const Hedge__V1__ProfileRequest *request = message;
    struct err e;
    struct profiling start = {.call = call, .zone = lookup_whole_zone(service, request->zone, &e)};
    if (!start.zone || prepare(&start, request, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    struct profiling *profiling = xmemdup(&start, sizeof start);
    profiling->zone->is_sampled = true;
    zone_watch(profiling->zone, &profiling->watch, advance, profiling);
    rpc_observe(call, &client, profiling);
    advance(profiling);
}
