#include "orchestrator/upgrade.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/command.h"
#include "lib/db.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"
#include "orchestrator/releases.h"

/* A daemon has to stay up for this long, which its clients take to come back to it. */
enum { TRIAL_MS = 3000, ASK_EVERY_MS = 250 };

struct upgrade {
    struct settings settings;
    uint64_t patience_ms;
    void (*tell)(const char *line);
    struct release target, before[DAEMON_COUNT];
    bool is_touched[DAEMON_COUNT], was_running[DAEMON_COUNT];
};

printf_like(2) static void tell(const struct upgrade *upgrade, const char *format, ...)
{
    char line[1200];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    upgrade->tell(line);
}

static char *unit_property(enum daemon_index daemon, const char *name)
{
    struct err ignored; /* without systemd, nothing runs */
    char *value = command_output(command_of("systemctl", "show", "-P", name, daemons[daemon].name), &ignored);
    return value ?: xstrdup("");
}

/* One that has failed is meant to run, and the upgrade may be its cure. */
static bool is_meant_to_run(enum daemon_index daemon)
{
    scoped_free char *state = unit_property(daemon, "ActiveState");
    return *state && !text_after(state, "inactive");
}

/* systemd starts it again within 100 ms, so its state would seldom show an end. reset-failed zeroes the
 * count. */
static bool has_ended(enum daemon_index daemon)
{
    scoped_free char *restarts = unit_property(daemon, "NRestarts"),
                     *state = unit_property(daemon, "SubState");
    return strtoul(restarts, NULL, 10) > 0 || text_after(state, "failed");
}

static int await_health(const struct upgrade *upgrade, enum daemon_index daemon, struct err *e)
{
    uint64_t deadline = monotonic_ns() + upgrade->patience_ms * NS_PER_MS, trial_ends = 0;
    for (uint32_t pid = 0;; usleep(ASK_EVERY_MS * 1000)) {
        scoped_message Hedge__V1__DaemonReport *report =
            daemon_ask_report(&upgrade->settings, daemon, upgrade->patience_ms, e);
        if (pid && (!report || report->pid != pid))
            return err_set(e, EIO, "it stopped answering soon after its start");
        if (report && !pid) {
            pid = report->pid;
            trial_ends = monotonic_ns() + TRIAL_MS * NS_PER_MS;
        }
        if (pid && monotonic_ns() >= trial_ends)
            return 0;
        if (!pid && has_ended(daemon))
            return err_set(e, EIO, "it ended at once; see journalctl -u %s", daemons[daemon].name);
        if (!pid && monotonic_ns() >= deadline)
            return err_wrap(e, "after %g s", (double)upgrade->patience_ms / 1000);
    }
}

static int stop(enum daemon_index daemon, struct err *e)
{
    return command_run(command_of("systemctl", "stop", daemons[daemon].name), e);
}

static int start(const struct upgrade *upgrade, enum daemon_index daemon, struct err *e)
{
    command_run(command_of("systemctl", "reset-failed", daemons[daemon].name), e);
    if (command_run(command_of("systemctl", "start", "--no-block", daemons[daemon].name), e) < 0)
        return -1;
    return await_health(upgrade, daemon, e);
}

static void move_database(const char *from, const char *to)
{
    static const char *const suffixes[] = {"-shm", "-wal", ""};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        scoped_free char *old = xasprintf("%s%s", from, suffixes[i]),
                         *new = xasprintf("%s%s", to, suffixes[i]);
        unlink(new);
        rename(old, new);
    }
}

/* Afterwards, a copy means that the new release has migrated that database. */
static void set_copies_aside(const struct upgrade *upgrade, enum daemon_index daemon)
{
    for (const char *const *name = daemons[daemon].databases; *name; name++) {
        scoped_free char *copy = xasprintf("%s/%s" DB_COPY_SUFFIX, upgrade->settings.state_directory, *name);
        scoped_free char *older = xasprintf("%s.1", copy);
        if (access(copy, F_OK) == 0)
            move_database(copy, older);
    }
}

static void undo_migrations(const struct upgrade *upgrade, enum daemon_index daemon)
{
    for (const char *const *name = daemons[daemon].databases; *name; name++) {
        scoped_free char *path = xasprintf("%s/%s", upgrade->settings.state_directory, *name);
        scoped_free char *copy = xasprintf("%s" DB_COPY_SUFFIX, path), *older = xasprintf("%s.1", copy);
        scoped_free char *aside = xasprintf("%s.rolled-back", path);
        if (access(copy, F_OK) == 0) {
            move_database(path, aside);
            move_database(copy, path);
            tell(upgrade, "%s: put back %s as it was before its migration", daemons[daemon].name, path);
        }
        if (access(older, F_OK) == 0)
            move_database(older, copy);
    }
}

static int replace(struct upgrade *upgrade, enum daemon_index daemon, struct err *e)
{
    bool runs = upgrade->was_running[daemon] = *upgrade->before[daemon].name && is_meant_to_run(daemon);
    set_copies_aside(upgrade, daemon);
    upgrade->is_touched[daemon] = true;
    if (release_choose(daemon, &upgrade->target, e) < 0 ||
        (runs && (stop(daemon, e) < 0 || start(upgrade, daemon, e) < 0)))
        return err_wrap(e, "%s", daemons[daemon].name);
    tell(upgrade, "%s: %s", daemons[daemon].name,
         runs ? "upgraded, and healthy" : "upgraded; it is not running");
    return 0;
}

static int restore(const struct upgrade *upgrade, enum daemon_index daemon, struct err *e)
{
    bool runs = upgrade->was_running[daemon];
    if (release_choose(daemon, &upgrade->before[daemon], e) < 0 || (runs && stop(daemon, e) < 0))
        return -1;
    undo_migrations(upgrade, daemon);
    return runs ? start(upgrade, daemon, e) : 0;
}

static bool roll_back(const struct upgrade *upgrade)
{
    bool is_whole = true;
    for (enum daemon_index daemon = DAEMON_COUNT; daemon-- > 0;) {
        if (!upgrade->is_touched[daemon] || !*upgrade->before[daemon].name)
            continue;
        struct err e;
        bool is_back = restore(upgrade, daemon, &e) == 0;
        tell(upgrade, "%s: %s%s", daemons[daemon].name,
             is_back ? "rolled back" : "could not be rolled back: ", is_back ? "" : e.text);
        is_whole &= is_back;
    }
    return is_whole;
}

static int replace_all(struct upgrade *upgrade, struct err *e)
{
    for (enum daemon_index daemon = 0; daemon < DAEMON_COUNT; daemon++) {
        scoped_free char *program = release_program(&upgrade->target, daemon);
        if (command_run(command_of(program, "--check"), e) < 0)
            return err_wrap(e, "nothing was changed, since the new %s does not pass its check",
                            daemons[daemon].name);
    }
    for (enum daemon_index daemon = 0; daemon < DAEMON_COUNT; daemon++)
        if (!text_equal(upgrade->before[daemon].name, upgrade->target.name) &&
            replace(upgrade, daemon, e) < 0)
            return err_wrap(e, "the upgrade failed, and %s",
                            roll_back(upgrade) ? "was undone" : "was not all undone");
    return 0;
}

static void upgrade_free(struct upgrade *upgrade)
{
    settings_free(&upgrade->settings);
}

int upgrade_daemons(const char *prefix, uint64_t patience_ms, void (*tell_line)(const char *line),
                    struct err *e)
{
    scoped(upgrade_free) struct upgrade upgrade = {.patience_ms = patience_ms, .tell = tell_line};
    scoped_fd int lock = releases_lock(e);
    if (lock < 0 || settings_load(&upgrade.settings, SETTINGS_PATH, false, e) < 0 ||
        release_add(prefix, &upgrade.target, e) < 0)
        return -1;
    bool is_new = false;
    for (enum daemon_index daemon = 0; daemon < DAEMON_COUNT; daemon++) {
        upgrade.before[daemon] = release_of(daemon);
        is_new |= !text_equal(upgrade.before[daemon].name, upgrade.target.name);
    }
    int result = is_new ? replace_all(&upgrade, e) : 0;
    /* The last to be replaced still has the old one, also if an earlier upgrade was cut short. */
    if (is_new && result == 0)
        releases_prune(&upgrade.before[DAEMON_COUNT - 1]);
    if (result == 0)
        tell(&upgrade, "The daemons %s release %s", is_new ? "now have" : "already have",
             upgrade.target.name);
    return result;
}
