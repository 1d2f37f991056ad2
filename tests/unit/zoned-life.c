/* A zone's life cycle, with users, timers, jobs, failures and a bad zone in a seeded order. The rig's files
 * check each step. `zoned-life SEED` replays one run, and prints what happens in it. */
#include <stdio.h>

#include "daemon/create.h"
#include "daemon/life.h"
#include "daemon/records.h"
#include "daemon/restart.h"
#include "lib/message.h"
#include "lib/settings.h"
#include "lib/units.h"
#include "tests/unit/life-rig.h"

enum {
    SEEDS = 20000,
    STEPS_MAX = 400,
    CONTAINERS_ADDED_MAX = 12,
    /* Each container may repeat a refused call 40 times before its deadline, at up to 5 steps a time. */
    STEPS_TO_SETTLE = 4000,
    TIMES_REACHED = 10,
};

/* How some notes begin. The runs prove little unless they come by each of these. */
static const char *const milestones[] = {
    "step 0 to 1",
    "step 0 to 4",
    "step 0 to 5",
    "step 1 to 2",
    "step 1 to 3",
    "step 1 to 5",
    "step 2 to 3",
    "step 2 to 5",
    "step 3 to 4",
    "step 3 to 5",
    "step 4 to 5",
    "exit: Completed",
    "exit: Error",
    "exit: StartError",
    "exit: ZoneStopped",
    "forged exit: unknown",
    "forged exit: unstarted",
    "forged exit: running",
    "forged exit: repeated",
    "zone.start",
    "zone.remove",
    "zone.restart",
    "warden.restart",
    "container.remove",
    "zone.stop: it did not boot",
    "zone.stop: it did not take its settings",
    "zone.stop: it did not start container",
    "zone.stop: it did not end container",
    "zone.stop: it did not let go",
    "zone.stop: it could not be set up",
    "zone.stop: it could not be restarted",
    "zone.stop: it was stopped while",
    "zone.stop: it was removed",
    "zone.stop: its kernel crashed",
    "zone.stop: its warden could not",
    "failed to build",
    "failed to create",
    "failed to start",
    "failed to place",
    "failed to clear",
    "failed to tear down",
    "failed to release",
    "failed to delete the files",
    "failed to delete the zone's",
    "an exit is found in the log",
    "a container is removed automatically",
    "at rest: running",
    "at rest: stopped",
    "at rest: gone",
};

static unsigned reached[COUNT_OF(milestones)];
static bool is_replay;

static struct {
    struct log_claim claim;
    struct container *container;
} reader;

static bool has_asked_removal;

void rig_note(const char *format, ...)
{
    char text[160];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (is_replay)
        fprintf(stderr, "%4u %8.3f s  %s\n", rig.step, (double)rig.now_ns / NS_PER_S, text);
    for (size_t i = 0; i < COUNT_OF(milestones); i++)
        if (reached[i] < TIMES_REACHED && strncmp(text, milestones[i], strlen(milestones[i])) == 0)
            reached[i]++;
}

/* AddressSanitizer calls it before its report. */
void __asan_on_error(void);
void __asan_on_error(void)
{
    fprintf(stderr, "seed %ju, step %u\n", (uintmax_t)rig.seed, rig.step);
}

static void create(struct zoned *zoned)
{
    Hedge__V1__Network network = HEDGE__V1__NETWORK__INIT;
    Hedge__V1__Restart restart = HEDGE__V1__RESTART__INIT;
    Hedge__V1__Zone info = HEDGE__V1__ZONE__INIT;
    restart.policy = 1 + rig_draw(HEDGE__V1__RESTART__POLICY__ON_FAILURE);
    info.id = "5f0c6d1e-8a34-4b7c-9d21-3e6f7a8b9c0d";
    info.network = rig_one_in(2) ? &network : NULL;
    info.kept_open = rig_one_in(3);
    info.restart = !info.kept_open && rig_one_in(2) ? &restart : NULL;
    info.auto_remove = !info.kept_open && !info.restart && rig_one_in(2);
    rig.zone = zone_new(zoned, message_copy(&info));
    rig.has_files = true;
    rig_note("kept open %d, restarts %d, removes itself %d", info.kept_open, info.restart != NULL,
             info.auto_remove);
    records_note_zone(rig.zone);
    if (info.kept_open)
        zone_set_deadline(rig.zone);
    else
        rig_add_container(FIRST_CONTAINER, false);
    zone_changed(rig.zone);
}

static struct container *any_container(void)
{
    struct container *container = NULL, *chosen = NULL;
    uint32_t count = 0;
    TAILQ_FOREACH (container, &rig.zone->containers, siblings)
        if (rig_one_in(++count))
            chosen = container;
    return chosen;
}

/* These three do what daemon/api/control.c does. A NULL container stands for the zone. */
static void user_stop(struct container *container)
{
    uint64_t grace_ms = 1000 * rig_draw(4);
    rig_note("user: stop %u within %ju ms", container ? container->number : 0, (uintmax_t)grace_ms);
    restart_note_stop(rig.zone, container);
    if (!container || rig.zone->info->state == ZONE_STATE(STARTING))
        zone_stop_gracefully(rig.zone, grace_ms);
    else
        container_stop_or_abort(container, grace_ms);
    zone_changed(rig.zone);
}

static void user_kill(struct container *container)
{
    if (container->step != STEP_STARTED)
        return;
    rig_note("user: kill %u", container->number);
    restart_note_stop(rig.zone, container);
    container_stop(container, 0);
}

static void user_remove(struct container *container)
{
    rig_note("user: remove %u", container ? container->number : 0);
    restart_note_stop(rig.zone, container);
    if (container)
        container_remove(container);
    else
        zone_remove(rig.zone);
    has_asked_removal |= !container;
}

static void stop_reading(void)
{
    if (!reader.container)
        return;
    LIST_REMOVE(&reader.claim, siblings);
    container_unref(pointer_take(reader.container));
    zone_changed(rig.zone);
}

static void read_log(struct container *container)
{
    stop_reading();
    reader.container = container_ref(container);
    LIST_INSERT_HEAD(&container->claims, &reader.claim, siblings);
}

static void act_as_user(void)
{
    struct zone *zone = rig.zone;
    struct container *container = any_container();
    bool can_join = zone->info->state == ZONE_STATE(RUNNING) && !zone->closed && !zone->winding_down;
    uint32_t action = rig_draw(40);
    if (action == 0) {
        user_remove(NULL);
    } else if (action == 1) {
        user_stop(NULL);
    } else if (action < 5) {
        zone->exec_count = zone_is_live(zone) && !zone->exec_count;
        zone_changed(zone);
    } else if (action < 22) {
        if (can_join && zone->last_container < CONTAINERS_ADDED_MAX)
            rig_add_container("joined", rig_one_in(3));
    } else if (container) {
        static void (*const actions[])(struct container *) = {user_stop, user_kill, user_remove, read_log};
        actions[rig_draw(COUNT_OF(actions))](container);
    }
}

/* Something that is ready to happen does. */
static bool take_turn(void)
{
    static bool (*const turns[])(void) = {rig_fire_due_timer, node_finish_job, guest_step,
                                          node_connect_network};
    for (uint32_t first = rig_draw(COUNT_OF(turns)), i = 0; i < COUNT_OF(turns); i++)
        if (turns[(first + i) % COUNT_OF(turns)]())
            return true;
    return false;
}

static void live_through(unsigned steps)
{
    uint32_t user_odds = 5 << rig_draw(3), stall_odds = rig.is_smooth ? 0 : 25 << rig_draw(4);
    for (; rig.step < steps && !rig.zone->gone; rig.step++) {
        if (rig_one_in(user_odds))
            act_as_user();
        else if (rig_one_in(12))
            guest_surprise();
        else if (rig_one_in(stall_odds) || (!take_turn() && rig_one_in(4)))
            rig_skip_to_next_timer();
        ledger_check();
    }
}

/* With no timer, job or answer to come, whatever is unfinished would stay so for ever. */
static void check_at_rest(void)
{
    const struct zone *zone = rig.zone;
    bool runs_something = false, is_read = reader.container && !reader.container->gone;
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings) {
        require(container->step == STEP_STARTED || container->step == STEP_RELEASED);
        require(!container->removing);
        if (container->step == STEP_STARTED)
            require(!container->kill_at);
        else
            require(!container->info->auto_remove || container == reader.container);
        runs_something |= container->step == STEP_STARTED;
    }
    require(zone->gone || (!zone->removing && !has_asked_removal));
    if (zone->info->state == ZONE_STATE(RUNNING)) {
        require(!zone->closed && (runs_something || zone->info->kept_open));
        require(zone_takes_calls(zone));
    } else {
        require(zone->info->state == ZONE_STATE(STOPPED) && !rig.has_network && !guest_has_connections());
        require(zone->warden.listener < 0);
        require(zone->gone || zone->info->kept_open || !TAILQ_EMPTY(&zone->containers));
        require(zone->gone || !zone->info->auto_remove || is_read);
    }
    rig_note("at rest: %s", zone->gone ? "gone" : zone_is_live(zone) ? "running" : "stopped");
}

static void settle(void)
{
    for (unsigned limit = rig.step + STEPS_TO_SETTLE; take_turn() || rig_skip_to_next_timer(); rig.step++) {
        require(rig.step < limit);
        ledger_check();
    }
    check_at_rest();
}

/* Whichever way a user goes about it, and whatever the zone's temper. */
static void end_life(void)
{
    if (rig_one_in(2))
        settle();
    if (!rig.zone->gone && rig_one_in(2)) {
        user_stop(NULL);
        settle();
        require(rig.zone->info->state == ZONE_STATE(STOPPED));
    }
    if (!rig.zone->gone)
        user_remove(NULL);
    settle();
    stop_reading();
    settle();
}

static void on_changed(void *owner)
{
    (void)owner;
}

static void run(uint64_t seed)
{
    static const struct settings settings = {.state_directory = "state",
                                             .runtime_directory = "run",
                                             .zones.start_timeout = 8000,
                                             .heartbeat = {.interval = 1000, .deadline = 6000}};
    static struct zoned zoned = {.settings = &settings, .zones = TAILQ_HEAD_INITIALIZER(zoned.zones)};
    rig = (struct rig){.seed = seed, .dice = seed, .now_ns = NS_PER_S, .is_smooth = seed % 5 == 0};
    if (!rig.is_smooth) {
        rig.failure_odds = rig_one_in(4) ? 0 : 8 << rig_draw(4);
        rig.has_bad_zones = !rig_one_in(3);
    }
    has_asked_removal = false;
    create(&zoned);
    struct watch watch; /* keeps the zone in memory after its removal */
    zone_watch(rig.zone, &watch, on_changed, NULL);

    live_through(rig_draw(STEPS_MAX));
    rig_note("failures stop");
    rig.failure_odds = 0;
    rig.has_bad_zones = false;
    end_life();

    require(TAILQ_EMPTY(&zoned.zones) && !ledger_has_zone() && rig.zone->references == 1);
    zone_unwatch(pointer_take(rig.zone), &watch);
    guest_reset();
    ledger_reset();
}

static void any_order_keeps_the_rules_and_ends_with_nothing_held(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        run(seed);
    for (size_t i = 0; i < COUNT_OF(milestones); i++)
        if (reached[i] < TIMES_REACHED)
            fail_msg("\"%s\" came only %u times", milestones[i], reached[i]);
}

static void replay(void **state)
{
    uint64_t seed = 0;
    struct err e;
    if (number_parse(*state, 0, UINT64_MAX, &seed, &e) < 0)
        fail_msg("the seed: %s", e.text);
    is_replay = true;
    run(seed);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_order_keeps_the_rules_and_ends_with_nothing_held)};
    const struct CMUnitTest one_seed[] = {cmocka_unit_test_prestate(replay, argv[1])};
    return argc > 1 ? cmocka_run_group_tests(one_seed, NULL, NULL)
                    : cmocka_run_group_tests(tests, NULL, NULL);
}
