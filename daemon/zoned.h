/* What all of zoned shares. Only the event loop's thread may change any of it. */
#pragma once

#include <sqlite3.h>
#include <sys/queue.h>

#include "daemon/image/images.h"
#include "daemon/migration/state.h"
#include "daemon/pool/state.h"
#include "daemon/resources/state.h"
#include "lib/mailbox.h"
#include "lib/timer.h"
#include "tools/xen/xen.h"

/* Told, on a later turn of the loop, that something about a zone has changed. It may end itself. */
struct watch {
    LIST_ENTRY(watch) siblings;
    void (*changed)(void *owner); /* NULL for one that only keeps the zone */
    void *owner;
};
LIST_HEAD(watches, watch);

struct zoned {
    sd_event *loop;
    struct mailbox *mailbox;
    const struct settings *_Atomic settings; /* a reload replaces them, and the old ones stay valid */
    struct xen *xen;
    struct xen_disk_watch *_Atomic disk_watch; /* once a rate is set */
    sqlite3 *db;
    struct images *images;
    struct events *events;
    struct scratch_template *_Atomic scratch; /* likewise */
    char *warden_path, *server_path;
    char *initrd; /* zone-init's archive, read once so that an upgrade cannot change it under us */
    size_t initrd_size;

    TAILQ_HEAD(, zone) zones; /* oldest first */
    struct watches watches;   /* on every zone */
    struct timer *notice;

    struct node_resources resources;
    struct warm_pool pool;
    struct node_migration migration;
    struct timer *liveness_timer;
    uint64_t liveness_checked_at;
    bool alerting, is_drained;
    struct connection *alarms; /* zone-net's */
    struct timer *alarms_retry, *next_audit;
};
