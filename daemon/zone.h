/* Zones and their containers as zoned knows them. Whoever changes one calls zone_changed, and the life
 * cycle (zone-life.c, container-life.c) works out the next step from the state alone. */
#pragma once

#include "daemon/audit.h"
#include "daemon/disk/disks.h"
#include "daemon/migration/state.h"
#include "daemon/sleep/state.h"
#include "daemon/zoned.h"
#include "lib/connection.h"
#include "proto/warden.pb-c.h"
#include "proto/zones.pb-c.h"

#define ZONE_STATE(name) HEDGE__V1__ZONE__STATE__##name
#define CONTAINER_STATE(name) HEDGE__V1__CONTAINER__STATE__##name
#define ZONE_MODE(name) HEDGE__V1__ZONE__MODE__##name
#define SLEEP_PHASE(name) HEDGE__V1__SLEEP__PHASE__##name
#define MIGRATION_PHASE(name) HEDGE__V1__MIGRATION__PHASE__##name
#define LINK_STATE(name) HEDGE__WARDEN__STATUS__LINK__##name
#define PROGRESS(name) HEDGE__WARDEN__STATUS__PROGRESS__##name

enum {
    ZONES_MAX = 4096,          /* stopped ones included */
    EXECS_MAX = 128,           /* in one zone; the warden's other calls stay free for the life cycle */
    DIALS_MAX = 64,            /* likewise */
    CONTAINERS_KEPT_MAX = 256, /* in one zone, exited ones included */
};

/* Stored, so the numbers are fixed. */
enum container_step {
    STEP_NEW = 0,      /* has a slot, with nothing in it */
    STEP_PLACED = 1,   /* its disks are in; the zone is to start it */
    STEP_STARTED = 2,  /* until its exit is logged */
    STEP_ENDED = 3,    /* the zone is to let go of its disks */
    STEP_UNUSED = 4,   /* its slot is to be cleared */
    STEP_RELEASED = 5, /* only its record and log are left */
};

/* Someone reading a container's log, which keeps it from being removed automatically. */
struct log_claim {
    LIST_ENTRY(log_claim) siblings;
    bool holds; /* the log must be kept from `segment` on */
    uint64_t segment;
};

struct container {
    TAILQ_ENTRY(container) siblings;
    struct zone *zone;
    unsigned references;

    /* Stored. */
    Hedge__V1__Container *info;
    uint32_t number, slot;
    enum container_step step;
    struct extent image_extent, scratch_extent;
    bool removing;
    uint64_t unread_segment; /* how far clients have read its log, for keep_unread_output */

    char *image_path;
    uint32_t process_target; /* the number of the container that its confinement names */
    int start_errno;         /* with a StartError */
    int pending_signal;      /* for the zone, to stop it */
    int sent_signal;
    bool killed, gone;
    uint64_t kill_at;        /* 0 unless it is being stopped */
    struct connection *call; /* the life cycle's request to the zone, one at a time */
    struct timer *deadline, *grace, *retry;
    LIST_HEAD(, log_claim) claims;
};

struct warden {
    int listener; /* not -1 while a warden is due to be started on it */
    struct connection *control;
    Hedge__Warden__Status__Link link;
    Hedge__Warden__Status__Progress progress;
    Hedge__Idm__Heartbeat *usage;
    bool usage_awaited, finishing;
    uint64_t started_at;
    struct timer *timer; /* delays a restart, or bounds the wait for its finish */
};

#define THROTTLE_UNKNOWN UINT64_MAX

/* The rules that are on their way to zone-net. */
struct zone_filter {
    struct connection *request;
    struct timer *retry;
    bool is_outdated; /* they have changed again since */
    struct err refusal;
    uint64_t throttle; /* as the back end has it, or THROTTLE_UNKNOWN */
};

struct zone_quarantine {
    char *trigger;         /* why it is to begin, once the zone runs */
    bool has_paused;       /* this zoned has paused the domain */
    uint64_t spared_until; /* after its release, it gets time for what it was not told */
    unsigned gatherers;    /* of evidence */
    struct audit audit;
};

enum { DISK_FIGURES = 4 }; /* bytes and requests, each way */

struct disk_rate {
    bool is_outdated;
    unsigned changes; /* of its disks' connections */
    uint64_t looked_at, done[XEN_DISKS_MAX][DISK_FIGURES];
};

struct zone {
    TAILQ_ENTRY(zone) siblings;
    struct zoned *zoned;
    unsigned references;

    /* Stored. `info` lists no containers. */
    Hedge__V1__Zone *info;
    uint32_t uid, console_port, heartbeat_ms, last_container, last_volume;
    bool removing;
    TAILQ_HEAD(, container) containers;
    TAILQ_HEAD(volumes, volume) volumes; /* daemon/volume/ keeps them */

    struct uuid uuid;
    char *directory, *socket_path;
    int log_directory;
    struct warden warden;
    struct zone_network *network;    /* daemon/network/ keeps it */
    struct dialling *dialling;       /* likewise */
    struct gpu_channel *gpu_channel; /* daemon/device/ keeps it */
    struct zone_filter filter;
    struct zone_quarantine quarantine;
    struct zone_resources resources;
    struct disk_rate disk_rate;
    Hedge__V1__QuotaHits quota_hits; /* those that zoned counts */
    struct zone_sleep sleep;
    struct zone_move move;
    struct warmth warmth;
    struct watches watches;
    struct timer *notice, *pause, *client_grace;
    unsigned exec_count, dial_count;
    bool working;          /* a job is running; a zone has one at a time */
    bool wants_last_words; /* its reason is to quote its console */
    bool closed;           /* it is being stopped, and takes no more containers */
    bool winding_down;     /* nothing keeps it running, and it is given a moment to finish */
    bool network_released;
    bool is_sampled; /* for a profile */
    bool gone;
    struct err stuck; /* why the last teardown failed */

    /* While it starts. */
    struct kernel kernel;
    struct extent addons_extent;
    struct connection *configure_call;
    struct timer *deadline; /* if it has no container, with one of its own */
    bool has_disks, has_card, configured;
    uint64_t phase_began_at;
    int start_errno;

    struct {
        struct timer *timer;
        uint64_t due_at, delay_ms;
        bool has_run; /* since the last try */
    } restart;

    /* While it is silent. */
    uint64_t silent_ns, last_cpu_ns;
};

/* Takes over `info`, and lists the zone. */
struct zone *zone_new(struct zoned *zoned, Hedge__V1__Zone *info);
struct container *container_new(struct zone *zone, Hedge__V1__Container *info, uint32_t number);

/* Makes a stopped zone that holds nothing as new, but for its id and its containers. Takes over `info`. */
void zone_renew(struct zone *zone, Hedge__V1__Zone *info);

/* Takes it off its list and marks it gone. It is freed when no watch or reference is left. */
void zone_unlist(struct zone *zone);
void container_unlist(struct container *container);

void zone_watch(struct zone *zone, struct watch *watch, void (*changed)(void *owner), void *owner);
void zone_unwatch(struct zone *zone, struct watch *watch);
struct container *container_ref(struct container *container);
void container_unref(struct container *container);

void zone_changed(struct zone *zone);
void zone_on_timer(void *zone); /* the same, for timer_set */

bool zone_has_domain(const struct zone *zone);
bool zone_holds_network(const struct zone *zone);
Hedge__V1__Policy **zone_policy(const struct zone *zone); /* NULL if it neither has a network nor dials */
char *zone_pod_namespace(const struct zone *zone);        /* "" unless it is a pod's */
char *zone_pod_name(const struct zone *zone);
bool zone_is_live(const struct zone *zone); /* running, answering or not */
bool container_has_exited(const struct container *container);
bool container_has_disk(const struct container *container);
bool zone_has_booted(const struct zone *zone);  /* of a starting zone */
bool zone_takes_calls(const struct zone *zone); /* they would reach it after `configure` */
struct container *container_by_number(struct zone *zone, uint32_t number);

/* Ends the current phase of the zone's start. */
void zone_end_phase(struct zone *zone, const char *name);
