#include "orchestrator/health.h"

#include <time.h>

#include "lib/command.h"
#include "lib/log-entry.h"
#include "lib/mailbox.h"
#include "lib/message.h"
#include "lib/units.h"
#include "orchestrator/back-off.h"
#include "orchestrator/orchestrator.h"

static struct patient {
    enum daemon_index daemon;
    _Atomic uint32_t hangs;
    _Atomic bool is_hung;
    struct back_off back_off;
} patients[DAEMON_COUNT];

static void treat_hang(struct patient *patient, uint64_t deadline_ms)
{
    const char *name = daemons[patient->daemon].name;
    const char *const *fields = log_fields("HEDGE_EVENT", "daemon.hung", "HEDGE_DAEMON", name);
    patient->is_hung = true;
    if (!back_off_allows(&patient->back_off, monotonic_ns() / NS_PER_MS, 2 * deadline_ms))
        return;
    patient->hangs++;
    log_entry(LOG_ERR, fields, "%s has not answered for %g s, and is restarted; not again within %g s", name,
              (double)deadline_ms / 1000, (double)patient->back_off.pause_ms / 1000);
    struct err e;
    if (command_run(command_of("systemctl", "kill", "--kill-who=main", "--signal=KILL", name), &e) < 0)
        log_entry(LOG_ERR, fields, "restart %s: %s", name, e.text);
}

static void *watch(void *argument)
{
    struct patient *patient = argument;
    for (;;) {
        const struct settings *settings = current_settings;
        uint64_t deadline_ms = settings->health.deadline;
        struct err e;
        scoped_message void *report = daemon_ask_report(settings, patient->daemon, deadline_ms, &e);
        /* One that is not running is systemd's to start, or has been stopped on purpose. */
        if (report || e.code != ETIMEDOUT)
            patient->is_hung = false;
        else
            treat_hang(patient, deadline_ms);
        uint64_t rest_ms = settings->health.interval;
        nanosleep(&(struct timespec){(time_t)(rest_ms / 1000), (long)(rest_ms % 1000 * NS_PER_MS)}, NULL);
    }
    return NULL;
}

int health_start(struct err *e)
{
    for (enum daemon_index daemon = 0; daemon < ZONE_ORCHESTRATOR; daemon++) {
        patients[daemon].daemon = daemon;
        if (thread_start(watch, &patients[daemon], e) < 0)
            return -1;
    }
    return 0;
}

uint32_t health_count_hangs(enum daemon_index daemon)
{
    return patients[daemon].hangs;
}

bool health_is_hung(enum daemon_index daemon)
{
    return patients[daemon].is_hung;
}
