/* The warden's state and logic. It knows the zone only as shared memory: xen.c supplies that. */
#pragma once

#include <sys/queue.h>

#include "daemon/warden/budget.h"
#include "daemon/warden/log-writer.h"
#include "idm/idm.h"
#include "lib/framed.h"
#include "proto/warden.pb-c.h"

struct warden;
struct xencons_interface;

/* A descriptor in the loop. Its memory must last until the end of the turn. */
struct watch {
    int fd;
    uint32_t events;
    void (*ready)(void *owner, uint32_t events);
    void *owner;
};

/* The first member of whatever owns an IDM stream. Its functions are those of idm_handlers. */
struct receiver {
    int (*received)(void *self, const struct idm_message *message, struct err *e);
    void (*closed)(void *self);
};

enum { EVENTS_KEPT = 32, PROCESS_EVENTS_KEPT = 16 };

struct reported_container {
    Hedge__Idm__ContainerUsage usage;
    Hedge__V1__ContainerFigures figures;
};

/* What the zone's report stream has said. */
struct report {
    struct receiver receiver;
    struct warden *warden;
    uint64_t silence_ns, heard_at;
    unsigned grace_turns;
    bool silent;
    struct reported_container *usage;
    size_t usage_count;
    uint64_t memory_total, memory_available, busy_ns, steal_ns, usage_time;
    bool has_traffic;
    Hedge__V1__Traffic traffic;
    Hedge__Idm__Event events[EVENTS_KEPT];
    size_t event_count;
    uint8_t commands[PROCESS_EVENTS_KEPT][IDM_COMMAND_MAX]; /* of the events at these places */
    struct budget event_budget, process_budget;
    uint32_t untold_processes;
};

struct console {
    struct xencons_interface *page;
    void (*notify)(void *context);
    void *context;
    struct log_writer *log;
    uint64_t position; /* its low 32 bits are our index in the ring */
    struct budget budget;
    bool failing;
};

struct warden_config {
    const char *zone;
    int listener, log_dir; /* both stay the caller's */
    uint64_t log_size, instance;
    uint64_t (*clock)(void); /* monotonic, in nanoseconds, never 0 */
    /* A last look for the zone's rings before `finish` drains them. May be NULL. */
    void (*find_rings)(void *context);
    void *context;
};

struct warden {
    struct warden_config config;
    int epoll;
    uint64_t now;
    bool busy; /* the next turn must not sleep */
    bool finishing, done;
    uint64_t stop_at, retry_at, trim_at, release_at; /* 0 is never */

    struct idm *link;
    bool has_rings, was_up;
    char *broken;      /* why the zone is no longer listened to */
    char *log_problem; /* why a log cannot be written */
    bool status_due;

    struct watch listener;
    LIST_HEAD(, connection) connections;
    size_t connection_count;
    struct connection *control;

    LIST_HEAD(, container) containers;
    size_t container_count;
    uint32_t highest_container; /* of all that zoned has named */
    uint64_t log_rate;          /* in bytes a second, for all of them; 0 is no limit */
    struct budget log_budget;

    struct report report;
    struct console console;
};

enum call_stage { CALL_ASKED, CALL_RUNNING, CALL_OUTPUT_ENDED };

/* One from zoned. */
struct connection {
    struct receiver receiver;
    struct warden *warden;
    LIST_ENTRY(connection) next;
    struct watch watch;
    struct framed socket;
    enum { PEER_NEW, PEER_CONTROL, PEER_CALL, PEER_ENDING, PEER_ENDED, PEER_CLOSED } state;
    struct idm_stream *stream; /* exactly while PEER_CALL */
    Hedge__Idm__ToZone__KindCase request;
    enum call_stage stage;
    uint32_t read_limit; /* of a read_file */
};

/* warden.c */
struct warden *warden_new(const struct warden_config *config, struct err *e);
void warden_free(struct warden *w);

/* Once the zone has announced its rings. */
void warden_attach(struct warden *w, const struct idm_memory *rings);
/* Waits for one round of work if `may_sleep`, and does it. The warden is to exit once `done` is set. */
int warden_turn(struct warden *w, bool may_sleep, struct err *e);
void warden_stop(struct warden *w);
void warden_break(struct warden *w, const struct err *reason);
int warden_watch(struct warden *w, struct watch *watch, struct err *e);
void warden_note_bulk(struct warden *w); /* buffers were used, and are to be given back when idle */
/* Whether `size` bytes may be logged now, at that rate. If not, the containers and the console are tried
 * again. */
bool warden_may_log(struct warden *w, struct budget *budget, size_t size, uint64_t rate, uint64_t burst);

/* connections.c */
void connections_accept(void *warden, uint32_t events);
void connections_settle(struct warden *w);
void connection_send(struct connection *c, const Hedge__Warden__FromWarden *message);
void connection_close(struct connection *c);

/* control.c */
int control_take(struct connection *c, const Hedge__Warden__ToWarden *request, struct err *e);
void control_report(struct warden *w);

/* calls.c */
int call_take(struct connection *c, const Hedge__Idm__ToZone *request, struct err *e);
void call_fail(struct connection *c, const char *reason);

/* containers.c */
void containers_recover(struct warden *w);
int containers_accept(struct warden *w, struct idm_stream *stream, struct err *e);
void containers_hold(struct warden *w, uint32_t number, uint64_t segment, bool lasting);
void containers_orphan_holds(struct warden *w);
void containers_release_orphaned(struct warden *w);
void containers_retry(struct warden *w);
void containers_forget(struct warden *w, uint32_t number);
void containers_free(struct warden *w);
bool containers_know(const struct warden *w, uint32_t number);
/* Fills both arrays, which take w->container_count entries, and returns how many have exited. */
size_t containers_list_exits(const struct warden *w, Hedge__Warden__ContainerExit *entries,
                             Hedge__Idm__Exit *exits);

/* report.c */
void report_init(struct warden *w);
void report_heard(struct warden *w);
uint64_t report_deadline(const struct warden *w);
void report_judge_silence(struct warden *w);

/* console.c */
void console_attach(struct warden *w, struct xencons_interface *page, void (*notify)(void *), void *context);
void console_drain(struct warden *w);

/* check.c: returns a message of the zone's with its sizes and values in range, or NULL. It may still hold
 * unknown fields, so only its values are passed on, never the message. */
Hedge__Idm__FromZone *check_message(const struct idm_message *message, struct err *e);
int check_refuse_kind(const Hedge__Idm__FromZone *message, const char *where, struct err *e);
