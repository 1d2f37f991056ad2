/* zone-warden: one zone's only listener in the root zone. launch.h says how it is started. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/signalfd.h>

#include "daemon/warden/confine.h"
#include "daemon/warden/launch.h"
#include "daemon/warden/xen.h"
#include "lib/log.h"
#include "lib/text.h"
#include "lib/units.h"

enum { LAST_DOMAIN = 0x7fef };

struct options {
    const char *zone;
    uint64_t domain, console_port, uid, log_size;
};

static int parse_option(const char *name, const char *value, struct options *options, struct err *e)
{
    if (text_equal(name, WARDEN_OPTION_ZONE)) {
        options->zone = value;
        return 0;
    }
    if (text_equal(name, WARDEN_OPTION_DOMAIN))
        return number_parse(value, 1, LAST_DOMAIN, &options->domain, e);
    if (text_equal(name, WARDEN_OPTION_CONSOLE_PORT))
        return number_parse(value, 1, UINT32_MAX, &options->console_port, e);
    if (text_equal(name, WARDEN_OPTION_UID))
        return number_parse(value, 1, UINT32_MAX - 1, &options->uid, e);
    if (text_equal(name, WARDEN_OPTION_LOG_SIZE))
        return number_parse(value, 1, INT64_MAX, &options->log_size, e);
    return err_set(e, EINVAL, "no such option");
}

static int parse_options(int argc, char **argv, struct options *options, struct err *e)
{
    for (int i = 1; i + 1 < argc; i += 2)
        if (parse_option(argv[i], argv[i + 1], options, e) < 0)
            return err_wrap(e, "%s", argv[i]);
    if (argc % 2 && options->zone && options->domain && options->console_port && options->uid &&
        options->log_size)
        return 0;
    return err_set(e, EINVAL,
                   "zoned starts this program, as: " WARDEN_PROGRAM
                   " --zone UUID --domain ID --console-port N --uid U --log-size BYTES");
}

static struct watch termination;

static void terminated(void *warden, uint32_t events)
{
    (void)events;
    struct signalfd_siginfo signal;
    if (read(termination.fd, &signal, sizeof signal) == sizeof signal)
        warden_stop(warden);
}

static int catch_signals(struct err *e)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR || sigprocmask(SIG_SETMASK, &set, NULL) < 0 ||
        (termination.fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return err_sys(e, "catch signals");
    return 0;
}

static int serve(const struct options *options, struct err *e)
{
    struct warden_config config = {
        .zone = options->zone,
        .listener = WARDEN_LISTEN_FD,
        .log_dir = WARDEN_LOG_DIR_FD,
        .log_size = options->log_size,
        .clock = monotonic_ns,
        .find_rings = xen_find_rings,
    };
    if (getrandom(&config.instance, sizeof config.instance, GRND_INSECURE) < 0)
        return err_sys(e, "choose an instance number");
    config.instance |= 1;
    closefrom(WARDEN_LOG_DIR_FD + 1);
    if (catch_signals(e) < 0 || !(config.context = xen_open((uint32_t)options->domain, e)) ||
        confine_identity(WARDEN_LOG_DIR_FD, (uid_t)options->uid, e) < 0)
        return -1;

    struct warden *w = warden_new(&config, e);
    if (!w)
        return -1;
    termination = (struct watch){termination.fd, EPOLLIN, terminated, w};
    if (warden_watch(w, &termination, e) < 0 || confine_system_calls_loosely(e) < 0 ||
        xen_attach(config.context, w, (uint32_t)options->console_port, e) < 0)
        return -1;
    while (!w->done) {
        if (warden_turn(w, true, e) < 0)
            return -1;
        xen_unmask_ports(config.context);
    }
    return 0;
}

int main(int argc, char **argv)
{
    /* Busy streams reuse their buffers without system calls; the warden trims the heap once it is idle. */
    mallopt(M_TRIM_THRESHOLD, (int)(2 * MIB));
    mallopt(M_MMAP_THRESHOLD, (int)(256 * KIB));
    struct options options = {0};
    struct err e;
    if (parse_options(argc, argv, &options, &e) < 0) {
        log_error("%s", e.text);
        return 2;
    }
    if (serve(&options, &e) < 0) {
        log_error("zone %s: %s", options.zone, e.text);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
