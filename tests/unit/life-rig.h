/* What surrounds one zone's life cycle in its test. Nothing here happens by itself: timers, jobs and calls
 * wait until the test takes a step, and a step returns false if it had nothing to do. */
#pragma once

#include "daemon/zone.h"
#include "tests/unit/lib-testing.h"

enum { RIG_CONTAINERS_MAX = 128 }; /* in a run, which never uses a number twice */

/* Drawn for each domain. It lasts when the node's failures stop. */
enum temper { OBEDIENT, NEVER_BOOTS, IGNORES_SIGKILL, REFUSES, FALLS_MUTE, LIES, TEMPER_COUNT };

extern struct rig {
    struct zone *zone;
    uint64_t seed, dice, now_ns;
    unsigned step;
    unsigned failure_odds; /* one in so many of the node's operations fails; 0 is none */
    bool has_bad_zones;
    bool is_smooth; /* in all of this run nothing fails, stalls or misbehaves, so no deadline may pass */

    /* What the node really holds, whatever the life cycle believes. */
    bool has_domain, has_disks, has_network, has_files;
} rig;

#define require(condition) \
    do { \
        if (!(condition)) \
            fail_msg("seed %ju, step %u: not so: %s", (uintmax_t)rig.seed, rig.step, #condition); \
    } while (0)

/* The test's own: it hears of all that happens. */
printf_like(1) void rig_note(const char *format, ...);

/* life-rig.c: chance, the clock and timers. */
uint32_t rig_draw(uint32_t bound);
bool rig_one_in(uint32_t odds);
int rig_may_fail(const char *operation, struct err *e);
bool rig_fire_due_timer(void);
bool rig_skip_to_next_timer(void);

/* life-node.c: jobs and the network. */
bool node_finish_job(void);
bool node_connect_network(void);

/* life-guest.c: the warden, and the zone behind it. */
void guest_reset(void);
void guest_build(void);
void guest_start_warden(void);
void guest_end_warden(void);
bool guest_step(void);
void guest_surprise(void);
bool guest_has_connections(void);
bool guest_may_use_disks(const struct container *container);
int guest_logged_code(const struct container *container); /* -1 without one, or if it lied about it */

/* life-ledger.c: records and events, and what must hold between steps. */
void ledger_reset(void);
void ledger_check(void);
bool ledger_has_zone(void);
bool ledger_has_placed(const struct container *container);

/* life-neighbours.c: as create.c does it. */
void rig_add_container(const char *name, bool auto_remove);
