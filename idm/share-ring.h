/* The pages that carry a shared volume's FUSE requests to its server, and the answers back: docs/sharing.md.
 * Each end keeps its own counters to itself, and only publishes them here. */
#pragma once

#include <linux/fuse.h>
#include <stdatomic.h>
#include <string.h>

#include "lib/base.h"

enum {
    SHARE_VERSION = 1,
    SHARE_PAGE_SIZE = 4096,
    SHARE_DATA_MAX = 128 * 1024, /* of one read or write */
    SHARE_SLOT_SIZE = SHARE_DATA_MAX + SHARE_PAGE_SIZE,
    /* Powers of two, since the counters wrap. */
    SHARE_SLOTS = 4,
    SHARE_LATE_ANSWERS = 512,
};

/* `stale_node`, unless 0, is a file whose attributes the zone must forget before it takes the answer. */
struct share_answer {
    uint64_t stale_node;
    uint64_t size; /* of what is now in the slot; 0 if there is no answer, or it will be late */
};

struct share_late_answer {
    uint64_t stale_node, unique;
    int64_t error; /* 0 or below */
};

struct share_body {
    struct share_late_answer late[SHARE_LATE_ANSWERS];
    uint8_t slots[SHARE_SLOTS][SHARE_SLOT_SIZE];
};

enum { SHARE_BODY_PAGES = sizeof(struct share_body) / SHARE_PAGE_SIZE };

/* An end sets its `waits` and looks once more before it sleeps. The other publishes, and then rings if it
 * can clear that flag. All four steps are sequentially consistent, so one of them sees the other. */
struct share_header {
    /* The zone's */
    uint32_t version;
    _Atomic uint32_t asked, late_taken, zone_waits;
    uint32_t grants[SHARE_BODY_PAGES];
    /* The server's */
    _Atomic uint32_t answered, late_given, server_waits;
    struct share_answer answers[SHARE_SLOTS];
};

_Static_assert(sizeof(struct share_header) <= SHARE_PAGE_SIZE, "the header is one page");
_Static_assert(sizeof(struct share_body) % SHARE_PAGE_SIZE == 0, "the body is whole pages");

/* One end's view. Any thread may ring; one waits, for ever if the timeout is negative. */
struct share_ring {
    struct share_header *header;
    struct share_body *body;
    void (*ring_bell)(void);
    void (*wait_for_bell)(int timeout_ms);
};

static inline bool share_serves_xattr(const char *name)
{
    return strncmp(name, "user.", strlen("user.")) == 0;
}

/* Starts as zeros. */
struct share_patience {
    unsigned misses, turns_to_skip;
};

/* Watches `counter` leave `value` for about as long as sleeping and being woken would take, and says whether
 * it did. Gives up at once while that has been in vain of late. */
bool share_watch_briefly(struct share_patience *patience, const _Atomic uint32_t *counter, uint32_t value);

/* Waits until the event channel device has an event, and lets it have the next. */
void share_wait_for_event(int events, int timeout_ms);
