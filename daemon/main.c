#include <getopt.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "daemon/api/api.h"
#include "daemon/disk/scratch.h"
#include "daemon/events.h"
#include "daemon/liveness.h"
#include "daemon/reconcile.h"
#include "daemon/records.h"
#include "daemon/warden/launch.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/text.h"

#define INITRD_MAX (64 * MIB)

/* As in sysexits.h. The unit does not restart zoned after these, since it would only fail again. */
enum { EXIT_USAGE = 64, EXIT_BAD_CONFIGURATION = 78 };

static const char usage[] = "Usage: zoned [--config FILE] [--check]\n"
                            "\n"
                            "Runs this node's zones, and serves the API that zonectl uses.\n"
                            "\n"
                            "  --config FILE  the configuration (default " SETTINGS_PATH ")\n"
                            "  --check        only check the configuration\n"
                            "  --version      print the version\n";

/* The files that come with zoned are found from where it is, PREFIX/sbin. */
static char *installed_path(const char *relative)
{
    scoped_free char *self = realpath("/proc/self/exe", NULL);
    return xasprintf("%s/%s", self ? dirname(dirname(self)) : "/usr", relative);
}

static const char *user_of_image(const char *id, void *context)
{
    const struct zoned *zoned = context;
    const struct zone *zone = NULL;
    const struct container *container = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        if (text_equal(zone->info->kernel_id, id) && zone->info->state != ZONE_STATE(STOPPED))
            return zone->info->name;
        TAILQ_FOREACH (container, &zone->containers, siblings)
            if (text_equal(container->info->image_id, id))
                return zone->info->name;
    }
    return NULL;
}

/* The lock is held until the process ends. */
static int claim_directories(const struct settings *settings, struct err *e)
{
    scoped_free char *zones = xasprintf("%s/zones", settings->state_directory);
    scoped_free char *wardens = xasprintf("%s/wardens", settings->runtime_directory);
    if (dir_make(zones, 0700, e) < 0 || dir_make(settings->runtime_directory, 0755, e) < 0 ||
        dir_make(wardens, 0700, e) < 0)
        return -1;
    const char *locked[] = {zones, wardens};
    for (size_t i = 0; i < COUNT_OF(locked); i++) {
        int lock = open(locked[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
            return errno == EWOULDBLOCK ? err_set(e, EBUSY, "another zoned is using %s", locked[i])
                                        : err_sys(e, "lock %s", locked[i]);
    }
    return 0;
}

/* Stopping is no different from being killed, which zones have to survive anyway. */
static int start_loop(struct zoned *zoned, struct err *e)
{
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGCHLD);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigprocmask(SIG_BLOCK, &handled, NULL);
    signal(SIGPIPE, SIG_IGN);
    int result = sd_event_default(&zoned->loop);
    if (result < 0 || (result = sd_event_add_signal(zoned->loop, NULL, SIGTERM, NULL, NULL)) < 0 ||
        (result = sd_event_add_signal(zoned->loop, NULL, SIGINT, NULL, NULL)) < 0)
        return err_code(e, -result, "start the event loop");
    zoned->mailbox = mailbox_new(zoned->loop, e);
    return zoned->mailbox ? 0 : -1;
}

static int open_images(struct zoned *zoned, struct err *e)
{
    static struct images_options options;
    options = (struct images_options){.loop = zoned->loop,
                                      .settings = &zoned->settings,
                                      .helper_path = installed_path("libexec/hedge/zone-image"),
                                      .builtin_directory = installed_path("share/hedge"),
                                      .user_of = user_of_image,
                                      .context = zoned};
    zoned->images = images_open(&options, e);
    return zoned->images ? 0 : -1;
}

static int serve(struct zoned *zoned, struct err *e)
{
    scoped_free char *path = xasprintf("%s/zoned.sock", zoned->settings.runtime_directory);
    struct rpc_server *server = rpc_server_new(zoned->loop, e);
    if (!server)
        return -1;
    api_serve(zoned, server);
    images_serve(zoned->images, server);
    return rpc_server_listen(server, path, e);
}

static int start(struct zoned *zoned, struct err *e)
{
    TAILQ_INIT(&zoned->zones);
    zoned->events = events_new();
    zoned->warden_path = installed_path("libexec/hedge/" WARDEN_PROGRAM);
    scoped_free char *initrd_path = installed_path("libexec/hedge/zone-init.cpio");
    if (start_loop(zoned, e) < 0 || !(zoned->xen = xen_open(e)) ||
        claim_directories(&zoned->settings, e) < 0 ||
        !(zoned->initrd = file_read(AT_FDCWD, initrd_path, INITRD_MAX, &zoned->initrd_size, e)) ||
        !(zoned->scratch = scratch_template_make(zoned->settings.zones.disk_size, e)))
        return -1;
    if (records_open(zoned, e) < 0 || open_images(zoned, e) < 0 || liveness_start(zoned, e) < 0 ||
        reconcile(zoned, e) < 0)
        return -1;
    return serve(zoned, e);
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int main(int argc, char **argv)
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
        else if (option == 'v' || option == 'h')
            return fputs(option == 'v' ? "zoned " HEDGE_VERSION "\n" : usage, stdout) < 0;
        else
            return fputs(usage, stderr), EXIT_USAGE;
    }

    static struct zoned zoned;
    struct err e;
    if (settings_load(&zoned.settings, configuration ?: SETTINGS_PATH, configuration != NULL, &e) < 0) {
        log_error("%s", e.text);
        sd_notifyf(0, "STATUS=%s", text_make_printable(e.text));
        return EXIT_BAD_CONFIGURATION;
    }
    if (only_check)
        return EXIT_SUCCESS;
    raise_descriptor_limit();
    if (start(&zoned, &e) < 0) {
        log_error("%s", e.text);
        return EXIT_FAILURE;
    }
    sd_notify(0, "READY=1");
    /* Threads may be at work, so nothing is torn down on the way out. */
    _exit(sd_event_loop(zoned.loop) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
