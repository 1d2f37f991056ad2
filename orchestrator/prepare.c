#include "orchestrator/prepare.h"

#include "lib/command.h"
#include "lib/driver-settings.h"
#include "orchestrator/releases.h"

/* Only `zonectl upgrade` changes a daemon's release, since only it can go back. */
static int give_first_release(struct err *e)
{
    struct release installed = {""};
    scoped_fd int lock = -1;
    for (enum daemon_index daemon = 0; daemon < DAEMON_COUNT; daemon++) {
        if (*release_of(daemon).name)
            continue;
        if (lock < 0 && ((lock = releases_lock(e)) < 0 || release_add(INSTALLED_PREFIX, &installed, e) < 0))
            return -1;
        if (release_choose(daemon, &installed, e) < 0)
            return -1;
    }
    if (lock >= 0)
        releases_prune(&installed);
    return 0;
}

/* The root zone reads no partition table that a driver zone has served. */
static void load_nbd_if_needed(void)
{
    struct settings settings;
    if (settings_load(&settings, SETTINGS_PATH, false, &(struct err){0}) < 0)
        return;
    for (size_t i = 0; i < settings.driver_count; i++)
        if (driver_kind(&settings.drivers[i]) == DRIVER_OF_STORAGE)
            command_run(command_of("modprobe", "nbd", "nbds_max=0", "max_part=0"), &(struct err){0});
    settings_free(&settings);
}

int prepare_node(struct err *e)
{
    int result = give_first_release(e);
    if (access("/proc/xen", F_OK) < 0)
        return result;
    /* Only a zone that asks for a device misses these, and is told. */
    load_nbd_if_needed();
    command_run(command_of("modprobe", "xen-pciback"), &(struct err){0});
    result |= command_run(command_of("modprobe", "--all", "xenfs", "xen-evtchn", "xen-gntdev", "xen-privcmd",
                                     "xen-blkback", "xen-netback", "loop", "dm-mod", "dm-zero"),
                          e);
    return result;
}
