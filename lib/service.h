/* What every daemon does: its options, the configuration, the event loop and telling systemd. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/settings.h"
#include "proto/operations.pb-c.h"

struct service {
    const char *name, *purpose;
    /* Returns when it is ready to serve. SIGCHLD is blocked, and `settings` lasts. */
    int (*start)(sd_event *loop, const struct settings *settings, struct err *e);
    /* After SIGHUP. These last too, and so do the earlier ones. A failure must leave those in force. */
    int (*reload)(const struct settings *settings, struct err *e);
};

/* Stopping is no different from being killed, which a daemon's work has to survive anyway. */
int service_main(const struct service *service, int argc, char **argv);

/* Keeps a second copy of the daemon off a directory, until the process ends. */
int service_lock(const char *directory, struct err *e);

/* Of a file that was installed with this program, from the directory above its own. */
never_null char *service_installed_path(const char *relative);

/* For a setting that it starts without. Reports show it until a reload succeeds. */
void service_note_configuration_problem(const struct err *problem);

/* It points into the daemon's own state. */
Hedge__V1__DaemonReport service_report(void);
