#include "lib/service.h"

#include <getopt.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "lib/log.h"
#include "lib/tally.h"
#include "lib/text.h"
#include "lib/units.h"

/* As in sysexits.h. The units do not restart a daemon after these, since it would only fail again. */
enum { EXIT_USAGE = 64, EXIT_DAMAGED_DATA = 65, EXIT_BAD_CONFIGURATION = 78 };
enum { REST_AFTER_FAILURE_S = 2 };

static struct {
    const struct service *service;
    const char *configuration; /* NULL for the usual file, which need not exist */
    const struct settings *settings;
    struct err rejection;
    uint64_t started_at;
    char *release;
} self;

static int print_usage(const struct service *service, FILE *to)
{
    return fprintf(to,
                   "Usage: %s [--config FILE] [--check]\n\n%s\n\n"
                   "  --config FILE  the configuration (default " SETTINGS_PATH ")\n"
                   "  --check        only check the configuration\n"
                   "  --version      print the version\n",
                   service->name, service->purpose);
}

int service_lock(const char *directory, struct err *e)
{
    int lock = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
        return 0;
    return errno == EWOULDBLOCK
               ? err_set(e, EBUSY, "another %s is using %s", program_invocation_short_name, directory)
               : err_sys(e, "lock %s", directory);
}

char *service_installed_path(const char *relative)
{
    scoped_free char *program = realpath("/proc/self/exe", NULL);
    return xasprintf("%s/%s", program ? dirname(dirname(program)) : "/usr", relative);
}

static char *find_release(void)
{
    scoped_free char *home = service_installed_path("."), *releases = realpath(RELEASES_DIRECTORY, NULL);
    return xstrdup(releases && text_after(home, releases) ? basename(dirname(home)) : "");
}

Hedge__V1__DaemonReport service_report(void)
{
    Hedge__V1__DaemonReport report = HEDGE__V1__DAEMON_REPORT__INIT;
    report.version = HEDGE_VERSION;
    report.release = self.release;
    report.pid = (uint32_t)getpid();
    report.started_at = self.started_at;
    report.configuration_problem = text_make_printable(self.rejection.text);
    report.tallies = tally_list(&report.n_tallies);
    return report;
}

static int load_settings(struct settings *settings, struct err *e)
{
    if (settings_load(settings, self.configuration ?: SETTINGS_PATH, self.configuration != NULL, e) < 0)
        return -1;
    return self.settings ? settings_check_change(self.settings, settings, e) : 0;
}

void service_note_configuration_problem(const struct err *problem)
{
    log_error("%s", problem->text);
    self.rejection = *problem;
}

static int on_hang_up(sd_event_source *source, const struct signalfd_siginfo *signal, void *unused)
{
    (void)source, (void)signal, (void)unused;
    struct settings *fresh = xcalloc(1, sizeof *fresh);
    struct err e;
    if (load_settings(fresh, &e) < 0 || self.service->reload(fresh, &e) < 0) {
        log_error("the settings stay as they were: %s", e.text);
        self.rejection = e;
        settings_free(fresh);
        free(fresh);
        return 0;
    }
    log_info("reloaded the configuration");
    self.rejection = (struct err){0};
    self.settings = fresh; /* a thread may be reading the old ones, so they are not freed */
    return 0;
}

static int start_loop(sd_event **loop, struct err *e)
{
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGCHLD);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGHUP);
    sigprocmask(SIG_BLOCK, &handled, NULL);
    signal(SIGPIPE, SIG_IGN);
    sd_event_source *hang_up = NULL;
    int result = sd_event_default(loop);
    if (result < 0 || (result = sd_event_add_signal(*loop, NULL, SIGTERM, NULL, NULL)) < 0 ||
        (result = sd_event_add_signal(*loop, NULL, SIGINT, NULL, NULL)) < 0 ||
        (result = sd_event_add_signal(*loop, &hang_up, SIGHUP, on_hang_up, NULL)) < 0 ||
        (result = sd_event_set_watchdog(*loop, true)) < 0)
        return err_code(e, -result, "start the event loop");
    /* So that whoever sends it and then asks for a report gets the outcome. */
    sd_event_source_set_priority(hang_up, SD_EVENT_PRIORITY_IMPORTANT);
    return 0;
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int give_up(struct err *failure, int code)
{
    log_error("%s", failure->text);
    /* systemd would try again ten times a second. */
    if (sd_notifyf(0, "STATUS=%s", text_make_printable(failure->text)) > 0 && code == EXIT_FAILURE)
        sleep(REST_AFTER_FAILURE_S);
    return code;
}

int service_main(const struct service *service, int argc, char **argv)
{
    static const struct option options[] = {{"config", required_argument, NULL, 'c'},
                                            {"check", no_argument, NULL, 'k'},
                                            {"version", no_argument, NULL, 'v'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    bool only_check = false;
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1 || optind < argc;) {
        if (option == 'c')
            self.configuration = optarg;
        else if (option == 'k')
            only_check = true;
        else if (option == 'v')
            return printf("%s " HEDGE_VERSION "\n", service->name) < 0;
        else if (option == 'h')
            return print_usage(service, stdout) < 0;
        else
            return print_usage(service, stderr), EXIT_USAGE;
    }

    static struct settings settings;
    struct err e;
    if (load_settings(&settings, &e) < 0)
        return give_up(&e, EXIT_BAD_CONFIGURATION);
    if (only_check)
        return EXIT_SUCCESS;
    self.service = service;
    self.settings = &settings;
    self.started_at = realtime_ns();
    self.release = find_release();
    raise_descriptor_limit();
    sd_event *loop = NULL;
    if (start_loop(&loop, &e) < 0 || service->start(loop, &settings, &e) < 0)
        return give_up(&e, e.code == EBADMSG ? EXIT_DAMAGED_DATA : EXIT_FAILURE);
    sd_notify(0, "READY=1");
    /* Threads may be at work, so nothing is torn down on the way out. */
    _exit(sd_event_loop(loop) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
