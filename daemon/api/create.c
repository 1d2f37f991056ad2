/* Create: a zone without containers. */
#include "daemon/create.h"
#include "daemon/api/api.h"
#include "daemon/life.h"
#include "daemon/migration/migration.h"

struct creation {
    struct rpc_call *call;
    struct zone *zone;
    struct watch watch;
};

static void creation_end(struct creation *creation, const struct err *failure)
{
    rpc_finish(creation->call, failure);
    zone_unwatch(creation->zone, &creation->watch);
    free(creation);
}

/* A failure is told only once the zone has gone, so that the client can use its id and name again. */
static void on_changed(void *owner)
{
    struct creation *creation = owner;
    struct zone *zone = creation->zone;
    if (zone_is_live(zone)) {
        Hedge__V1__Created created = HEDGE__V1__CREATED__INIT;
        created.kind_case = HEDGE__V1__CREATED__KIND_ZONE;
        created.zone = zone->info;
        rpc_send(creation->call, &created);
        creation_end(creation, NULL);
    } else if (zone->gone || zone->stuck.code) {
        struct err e;
        err_record(&e, zone->start_errno ?: EIO, "start zone %s: %s", zone->info->name, zone->info->reason);
        creation_end(creation, &e);
    } else if (zone->info->state > ZONE_STATE(STARTING) && !zone->removing) {
        zone_remove(zone);
    }
}

static void on_cancelled(void *owner)
{
    struct creation *creation = owner;
    if (!creation->zone->gone)
        zone_remove(creation->zone);
    creation_end(creation, NULL);
}

void api_create(struct rpc_call *call, const void *request, void *service)
{
    static const struct rpc_observer observer = {.cancelled = on_cancelled};
    if (*((const Hedge__V1__CreateRequest *)request)->migrate_from && takeover_is_due(service, request)) {
        api_take_over(call, request, service);
        return;
    }
    const char *missing_image = NULL;
    struct err e;
    struct zone *zone = create_kept_open(service, request, &missing_image, &e);
    if (zone) {
        struct creation *creation = xcalloc(1, sizeof *creation);
        *creation = (struct creation){.call = call, .zone = zone};
        zone_watch(zone, &creation->watch, on_changed, creation);
        rpc_observe(call, &observer, creation);
    } else if (missing_image) {
        Hedge__V1__Created created = HEDGE__V1__CREATED__INIT;
        created.kind_case = HEDGE__V1__CREATED__KIND_MISSING_IMAGE;
        created.missing_image = (char *)missing_image;
        rpc_reply(call, &created);
    } else {
        rpc_finish(call, &e);
    }
}
