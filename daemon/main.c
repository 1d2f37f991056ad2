#include <grp.h>

#include "daemon/api/api.h"
#include "daemon/disk/rate.h"
#include "daemon/disk/scratch.h"
#include "daemon/drain.h"
#include "daemon/events.h"
#include "daemon/liveness.h"
#include "daemon/migration/migration.h"
#include "daemon/network/network.h"
#include "daemon/pool/pool.h"
#include "daemon/quarantine.h"
#include "daemon/reconcile.h"
#include "daemon/records.h"
#include "daemon/resources/resources.h"
#include "daemon/volume/server.h"
#include "daemon/volume/volumes.h"
#include "daemon/warden-link.h"
#include "daemon/warden/launch.h"
#include "daemon/xen-log.h"
#include "lib/file.h"
#include "lib/service-reports.h"
#include "lib/service.h"
#include "lib/text.h"

#define INITRD_MAX (64 * MIB)

static struct zoned state;
static struct rpc_server *server;

static const char *user_of_image(const char *id, void *context)
{
    const struct zoned *zoned = context;
    const struct zone *zone = NULL;
    const struct container *container = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        if (text_equal(zone->info->kernel_id, id) && zone->info->state != ZONE_STATE(STOPPED) &&
            !zone->warmth.is_warm)
            return zone->info->name;
        if (volumes_hold_image(zone, id))
            return zone->info->name;
        TAILQ_FOREACH (container, &zone->containers, siblings)
            if (text_equal(container->info->image_id, id))
                return zone->info->name;
    }
    return NULL;
}

static void on_images_swept(void *context)
{
    pool_review_soon(context);
}

static int claim_directories(const struct settings *settings, struct err *e)
{
    scoped_free char *zones = xasprintf("%s/zones", settings->state_directory);
    scoped_free char *wardens = xasprintf("%s/wardens", settings->runtime_directory);
    if (dir_make(zones, 0700, e) < 0 || dir_make(settings->runtime_directory, 0755, e) < 0 ||
        dir_make(wardens, 0700, e) < 0)
        return -1;
    return service_lock(zones, e) < 0 ? -1 : service_lock(wardens, e);
}

static int open_images(struct zoned *zoned, struct err *e)
{
    static struct images_options options;
    options = (struct images_options){.loop = zoned->loop,
                                      .settings = zoned->settings,
                                      .helper_path = service_installed_path("libexec/hedge/zone-image"),
                                      .builtin_directory = service_installed_path("share/hedge"),
                                      .user_of = user_of_image,
                                      .sweeping = on_images_swept,
                                      .context = zoned};
    zoned->images = images_open(&options, e);
    return zoned->images ? 0 : -1;
}

static int make_scratch_template(struct zoned *zoned, const struct settings *settings, struct err *e)
{
    struct scratch_template *scratch = scratch_template_make(settings->zones.disk_size, false, e);
    if (scratch)
        zoned->scratch = scratch;
    return scratch ? 0 : -1;
}

/* This shows that Xen answers too. */
static int check_health(struct err *e)
{
    return xen_log_save(&state, e);
}

static int find_group(const char *name, gid_t *id, struct err *e)
{
    const struct group *group = name ? getgrnam(name) : NULL;
    *id = group ? group->gr_gid : RPC_NO_GROUP;
    return name && !group ? err_set(e, EINVAL, "api.group: there is no group \"%.100s\"", name) : 0;
}

static int serve(struct zoned *zoned, struct err *e)
{
    scoped_free char *socket_path = xasprintf("%s/zoned.sock", zoned->settings->runtime_directory);
    server = rpc_server_new(zoned->loop);
    api_serve(zoned, server);
    images_serve(zoned->images, server);
    service_serve_reports(server, check_health);
    if (rpc_server_listen(server, socket_path, e) < 0)
        return -1;
    /* Root is served all the same. */
    gid_t group;
    if (find_group(zoned->settings->api.group, &group, e) < 0 || rpc_server_admit(server, group, e) < 0)
        service_note_configuration_problem(e);
    if (migration_listen(zoned, zoned->settings, e) < 0)
        service_note_configuration_problem(e);
    return 0;
}

static int start(sd_event *loop, const struct settings *settings, struct err *e)
{
    struct zoned *zoned = &state;
    zoned->loop = loop;
    zoned->settings = settings;
    zoned->is_drained = drain_is_recorded(zoned);
    TAILQ_INIT(&zoned->zones);
    zoned->events = events_new();
    zoned->warden_path = service_installed_path("libexec/hedge/" WARDEN_PROGRAM);
    zoned->migration.tunnel_path = service_installed_path("libexec/hedge/zone-tunnel");
    zoned->server_path = service_installed_path("libexec/hedge/" SERVER_PROGRAM);
    scoped_free char *initrd_path = service_installed_path("libexec/hedge/zone-init.cpio");
    if (!(zoned->mailbox = mailbox_new(loop, e)) || !(zoned->xen = xen_open(e)) ||
        claim_directories(zoned->settings, e) < 0 ||
        !(zoned->initrd = file_read(AT_FDCWD, initrd_path, INITRD_MAX, &zoned->initrd_size, e)) ||
        make_scratch_template(zoned, settings, e) < 0)
        return -1;
    xen_use_copier(zoned->xen, service_installed_path("libexec/hedge/zone-memory"));
    if (records_open(zoned, e) < 0 || open_images(zoned, e) < 0 || liveness_start(zoned, e) < 0 ||
        resources_open(zoned, e) < 0 || disk_rate_prepare(zoned, settings, e) < 0)
        return -1;
    pool_open(zoned);
    network_listen_for_alarms(zoned);
    quarantine_start_audits(zoned);
    return reconcile(zoned, e) < 0 || resources_start(zoned, e) < 0 || xen_log_save(zoned, e) < 0
               ? -1
               : serve(zoned, e);
}

static int reload(const struct settings *settings, struct err *e)
{
    struct zoned *zoned = &state;
    const struct settings *old = zoned->settings;
    gid_t group;
    if (find_group(settings->api.group, &group, e) < 0 || disk_rate_prepare(zoned, settings, e) < 0 ||
        (settings->zones.disk_size != old->zones.disk_size &&
         make_scratch_template(zoned, settings, e) < 0) ||
        migration_listen(zoned, settings, e) < 0 || rpc_server_admit(server, group, e) < 0)
        return -1;
    zoned->settings = settings;
    images_use_settings(zoned->images, settings);
    pool_reconfigure(zoned);
    quarantine_start_audits(zoned);
    resources_review(zoned);
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        if (settings->zones.log_rate != old->zones.log_rate)
            warden_tell_settings(zone);
        if (settings->zones.disk_rate != old->zones.disk_rate ||
            settings->zones.disk_operations != old->zones.disk_operations)
            disk_rate_renew(zone);
        zone_changed(zone);
    }
    return 0;
}

int main(int argc, char **argv)
{
    static const struct service zoned = {
        "zoned", "Runs this node's zones, and serves the API that zonectl uses.", start, reload};
    return service_main(&zoned, argc, argv);
}
