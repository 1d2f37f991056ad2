/* What every daemon does: its options, the configuration, the event loop and telling systemd. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/settings.h"

struct service {
    const char *name, *purpose;
    /* Returns when it is ready to serve. SIGCHLD is blocked, and `settings` lasts. */
    int (*start)(sd_event *loop, const struct settings *settings, struct err *e);
};

/* Stopping is no different from being killed, which a daemon's work has to survive anyway. */
int service_main(const struct service *service, int argc, char **argv);

/* Keeps a second copy of the daemon off a directory, until the process ends. */
int service_lock(const char *directory, struct err *e);

/* Of a file that was installed with this program, from the directory above its own. */
never_null char *service_installed_path(const char *relative);
