#include "orchestrator/drivers/keepers.h"

#include <glob.h>
#include <pthread.h>
#include <time.h>

#include "lib/file.h"
#include "lib/log-entry.h"
#include "lib/mailbox.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"
#include "orchestrator/drivers/zone.h"
#include "orchestrator/last-words.h"
#include "orchestrator/orchestrator.h"

enum { FIRST_PAUSE_MS = 250, LONGEST_PAUSE_MS = 30000, GOOD_RUN_S = 10, START_WAIT_MS = 60000 };

struct keeper {
    LIST_ENTRY(keeper) siblings;
    char *name;
    struct rpc_stream *output; /* of its zone, while it waits for that */
    bool is_outdated, has_tried, is_serving;
    bool is_failing; /* its last zone has ended before it served, or has not started */
    _Atomic uint32_t starts;
};

/* Guards the list, and its members' flags and streams. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, keeper) keepers;

/* A driver that is dropped from the file while we do not run is known by its mark. */
static char *mark_of(const struct settings *settings, const char *name)
{
    return xasprintf("%s/orchestrator/driver-%s", settings->runtime_directory, name);
}

static struct timespec time_in(uint64_t milliseconds)
{
    uint64_t ns = monotonic_ns() + milliseconds * NS_PER_MS;
    return (struct timespec){(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
}

static void note_service(struct keeper *keeper, bool is_serving, bool has_tried)
{
    pthread_mutex_lock(&lock);
    keeper->is_failing = !is_serving && !keeper->is_serving;
    keeper->is_serving = is_serving;
    keeper->has_tried |= has_tried;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

static void note_output(struct keeper *keeper, struct rpc_stream *output)
{
    pthread_mutex_lock(&lock);
    keeper->output = output;
    if (output && keeper->is_outdated)
        rpc_stream_cancel(output);
    pthread_mutex_unlock(&lock);
}

struct watch {
    struct keeper *keeper;
    const struct settings *settings;
    const struct driver_settings *driver;
    const Hedge__V1__Zone *zone;
    struct offers offers;
    struct last_words last_words;
};

static int take_piece(struct watch *watch, const Hedge__V1__Output *piece, struct err *e)
{
    last_words_note(&watch->last_words, piece);
    for (size_t i = 0; piece->kind_case == HEDGE__V1__OUTPUT__KIND_OUTPUT && i < piece->output.len; i++) {
        struct offer offer;
        int taken = offers_take(&watch->offers, piece->output.data[i], &offer, e);
        if (taken < 0 ||
            (taken && driver_zone_take_up(watch->settings, watch->driver, watch->zone, &offer, e) < 0))
            return -1;
        if (taken)
            note_service(watch->keeper, true, true);
    }
    return 0;
}

/* A zone goes on serving while a daemon is away, or while we look at new settings. */
static bool is_daemons_absence(const struct err *e)
{
    return e->code == ENOTCONN || e->code == ECANCELED;
}

static void read_output(struct watch *watch, struct rpc_stream *stream, struct err *e)
{
    for (;;) {
        scoped_message Hedge__V1__Output *output = NULL;
        int received = rpc_stream_receive(stream, &output, e);
        if (received == 0)
            err_record(e, ESRCH, "its zone has ended%s%s", *watch->last_words.text ? ": " : "",
                       watch->last_words.text);
        if (received <= 0)
            return;
        for (size_t i = 0; output->kind_case == HEDGE__V1__OUTPUT__KIND_BATCH && i < output->batch->n_pieces;
             i++)
            if (take_piece(watch, output->batch->pieces[i], e) < 0) {
                if (!is_daemons_absence(e))
                    driver_zone_remove(watch->settings, watch->driver->name, &(struct err){0});
                return;
            }
    }
}

/* Returns when the zone, or our view of it, has ended. */
static void serve(struct keeper *keeper, const struct settings *settings,
                  const struct driver_settings *driver, struct err *e)
{
    bool is_new = false;
    scoped_message Hedge__V1__Zone *zone = driver_zone_provide(settings, driver, &is_new, e);
    keeper->starts += is_new;
    struct rpc_client *client = zone ? daemon_connect_zoned(settings, e) : NULL;
    if (!client)
        return;
    Hedge__V1__LogsRequest request = HEDGE__V1__LOGS_REQUEST__INIT;
    request.target = zone->id, request.follow = true;
    scoped_stream struct rpc_stream *stream =
        rpc_stream_open(client, &hedge__v1__zones__descriptor, "Logs", &request, false);
    struct watch watch = {keeper, settings, driver, zone, {.kind = driver_kind(driver)}, {""}};
    note_output(keeper, stream);
    read_output(&watch, stream, e);
    note_output(keeper, NULL);
    rpc_client_close(client);
}

/* Succeeds only if there is nothing more to do until the settings change. */
static int take_turn(struct keeper *keeper, struct err *e)
{
    const struct settings *settings = current_settings;
    scoped_free char *mark = mark_of(settings, keeper->name);
    const struct driver_settings *driver = driver_find(settings, keeper->name);
    bool is_marked = access(mark, F_OK) == 0;
    if (!driver)
        return is_marked && driver_zone_retire(settings, keeper->name, e) < 0 ? -1 : tree_remove(mark, e);
    if (is_marked || file_replace(mark, "", 0, 0600, e) == 0)
        serve(keeper, settings, driver, e);
    return -1;
}

/* Returns whether the settings have changed. */
static bool rest(struct keeper *keeper, uint64_t milliseconds, bool for_good)
{
    struct timespec end = time_in(milliseconds);
    pthread_mutex_lock(&lock);
    while (!keeper->is_outdated &&
           (for_good ? pthread_cond_wait(&changed, &lock)
                     : pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &end)) == 0)
        continue;
    bool was_outdated = keeper->is_outdated;
    keeper->is_outdated = false;
    pthread_mutex_unlock(&lock);
    return was_outdated;
}

static void *keep(void *argument)
{
    struct keeper *keeper = argument;
    for (uint64_t pause_ms = 0;;) {
        uint64_t began = monotonic_ns();
        struct err e = {0};
        bool is_done = take_turn(keeper, &e) == 0, is_unknown = !is_done && is_daemons_absence(&e);
        if (!is_unknown)
            note_service(keeper, false, true);
        if (!is_done && e.code != ECANCELED)
            log_entry(LOG_ERR, log_fields("HEDGE_EVENT", "driver.down", "HEDGE_DRIVER", keeper->name),
                      "driver %s: %s", keeper->name, text_make_printable(e.text));
        if (monotonic_ns() - began >= GOOD_RUN_S * NS_PER_S)
            pause_ms = 0;
        bool is_outdated = rest(keeper, pause_ms, is_done);
        pause_ms = is_outdated ? 0 : MIN(MAX(2 * pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
    }
    return NULL;
}

static int add_keeper(const char *name, struct err *e)
{
    struct keeper *keeper = NULL;
    LIST_FOREACH (keeper, &keepers, siblings)
        if (text_equal(keeper->name, name))
            return 0;
    keeper = xmemdup(&(struct keeper){.name = xstrdup(name)}, sizeof *keeper);
    LIST_INSERT_HEAD(&keepers, keeper, siblings);
    return thread_start(keep, keeper, e);
}

int keepers_review(const struct settings *settings, struct err *e)
{
    scoped_free char *pattern = mark_of(settings, "*");
    scoped(globfree) glob_t marks = {0};
    glob(pattern, 0, NULL, &marks);
    int result = 0;
    pthread_mutex_lock(&lock);
    struct keeper *keeper = NULL;
    LIST_FOREACH (keeper, &keepers, siblings) {
        keeper->is_outdated = true;
        if (keeper->output)
            rpc_stream_cancel(keeper->output);
    }
    for (size_t i = 0; i < settings->driver_count; i++)
        result |= add_keeper(settings->drivers[i].name, e);
    for (size_t i = 0; i < marks.gl_pathc; i++) {
        const char *name = marks.gl_pathv[i] + strlen(pattern) - 1;
        result |= driver_check_name(name, &(struct err){0}) < 0 ? 0 : add_keeper(name, e);
    }
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return result;
}

int keepers_start(const struct settings *settings, struct err *e)
{
    if (keepers_review(settings, e) < 0)
        return -1;
    struct timespec end = time_in(START_WAIT_MS);
    pthread_mutex_lock(&lock);
    const struct keeper *keeper = NULL;
    LIST_FOREACH (keeper, &keepers, siblings)
        while (!keeper->has_tried && pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &end) == 0)
            continue;
    pthread_mutex_unlock(&lock);
    return 0;
}

bool keepers_is_failing(const char *name)
{
    bool is_failing = false;
    pthread_mutex_lock(&lock);
    const struct keeper *keeper = NULL;
    LIST_FOREACH (keeper, &keepers, siblings)
        is_failing |= keeper->is_failing && text_equal(keeper->name, name);
    pthread_mutex_unlock(&lock);
    return is_failing;
}

void metrics_of_drivers(struct exposition *to)
{
    const struct settings *settings = current_settings;
    pthread_mutex_lock(&lock);
    for (int counts = 0; counts <= 1; counts++) {
        if (counts)
            expose_family(to, "driver_starts_total", "Zones that were started for the driver.");
        else
            expose_family(to, "driver_up", "Whether the driver's zone serves its device.");
        const struct keeper *keeper = NULL;
        LIST_FOREACH (keeper, &keepers, siblings)
            if (driver_find(settings, keeper->name))
                expose_sample(to, labels_of("driver", keeper->name),
                              counts ? keeper->starts : keeper->is_serving);
    }
    pthread_mutex_unlock(&lock);
}
