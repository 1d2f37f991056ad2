#include "lib/service.h"

#include <getopt.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "lib/log.h"
#include "lib/text.h"

/* As in sysexits.h. The units do not restart a daemon after these, since it would only fail again. */
enum { EXIT_USAGE = 64, EXIT_BAD_CONFIGURATION = 78 };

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
    scoped_free char *self = realpath("/proc/self/exe", NULL);
    return xasprintf("%s/%s", self ? dirname(dirname(self)) : "/usr", relative);
}

static int start_loop(sd_event **loop, struct err *e)
{
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGCHLD);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigprocmask(SIG_BLOCK, &handled, NULL);
    signal(SIGPIPE, SIG_IGN);
    int result = sd_event_default(loop);
    if (result < 0 || (result = sd_event_add_signal(*loop, NULL, SIGTERM, NULL, NULL)) < 0 ||
        (result = sd_event_add_signal(*loop, NULL, SIGINT, NULL, NULL)) < 0)
        return err_code(e, -result, "start the event loop");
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

int service_main(const struct service *service, int argc, char **argv)
{
    static const struct option options[] = {{"config", required_argument, NULL, 'c'},
                                            {"check", no_argument, NULL, 'k'},
                                            {"version", no_argument, NULL, 'v'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    const char *configuration = NULL;
    bool only_check = false;
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1 || optind < argc;) {
        if (option == 'c')
            configuration = optarg;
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
    if (settings_load(&settings, configuration ?: SETTINGS_PATH, configuration != NULL, &e) < 0) {
        log_error("%s", e.text);
        sd_notifyf(0, "STATUS=%s", text_make_printable(e.text));
        return EXIT_BAD_CONFIGURATION;
    }
    if (only_check)
        return EXIT_SUCCESS;
    raise_descriptor_limit();
    sd_event *loop = NULL;
    if (start_loop(&loop, &e) < 0 || service->start(loop, &settings, &e) < 0) {
        log_error("%s", e.text);
        return EXIT_FAILURE;
    }
    sd_notify(0, "READY=1");
    /* Threads may be at work, so nothing is torn down on the way out. */
    _exit(sd_event_loop(loop) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
