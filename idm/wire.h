/* What both ends see in the shared pages. Little-endian, as Xen's PV guests are. */
#pragma once

#include <assert.h>
#include <stdatomic.h>

#include "idm/idm.h"

#define IDM_MAGIC 0x4d444948U /* "HIDM" */
#define IDM_LAYOUT_VERSION 2  /* of the header, the frame header and the hello */
#define IDM_VERSION 1         /* of everything after the hello */
#define IDM_OLDEST_VERSION 1

/* Holds "LAYOUT_VERSION HEADER_GRANT PORT", below the domain's own xenstore directory. */
#define IDM_XENSTORE_NODE "data/idm"

/* Around a suspension, the root zone has the zone take that node and its rings away, and make new ones. */
#define IDM_CONTROL_NODE "control/idm"
#define IDM_CONTROL_CLOSE "close"
#define IDM_CONTROL_LEAVE "leave" /* likewise, but the containers go on */
#define IDM_CONTROL_OPEN "open"

enum {
    IDM_PAGE_SIZE = 4096,
    IDM_RING_SIZE =
        256 * 1024, /* a power of two, as indices wrap; with three full frames, both ends can work at once */
    IDM_RING_PAGES = 2 * IDM_RING_SIZE / IDM_PAGE_SIZE,
    /* A message may begin while less than this is unacknowledged on its stream. */
    IDM_WINDOW = 256 * 1024,
    /* A message moves its stream's offset by its size plus this, so that credit bounds their number too. */
    IDM_MESSAGE_COST = 64,
    /* A message from the zone always fits one frame. */
    IDM_PAYLOAD_MAX = IDM_FROM_ZONE_MAX,
};

#define IDM_OFFSET_MAX ((uint64_t)1 << 62)

struct idm_ring_state {
    _Atomic uint32_t produced, consumed;
    /* Set by the end that is about to sleep, cleared by the end that wakes it. */
    _Atomic uint32_t reader_waits, writer_waits;
    uint32_t reserved[12];
};

struct idm_header {
    uint32_t magic, layout_version;
    /* The warden asks for empty rings with a new number, and the zone repeats it once they are. */
    _Atomic uint32_t epoch_asked, epoch_granted;
    uint32_t reserved[12];
    struct idm_ring_state to_zone, from_zone;
    uint32_t grants[IDM_RING_PAGES]; /* the ring to the zone, then the ring from it */
};

enum idm_frame_type {
    IDM_FRAME_HELLO = 1,
    IDM_FRAME_DATA,  /* begins a message */
    IDM_FRAME_MORE,  /* continues it */
    IDM_FRAME_ACK,   /* everything before `offset` was consumed */
    IDM_FRAME_RESET, /* the sender has forgotten the stream */
    IDM_FRAME_QUIESCE,
};

/* A ring's `produced` only ever moves by whole frames. */
struct idm_frame {
    uint32_t type, stream;
    uint32_t size;         /* of the payload that follows */
    uint32_t message_size; /* DATA */
    uint64_t offset;       /* DATA: where the message begins; ACK */
};

struct idm_hello {
    uint32_t version, oldest_version;
    uint64_t instance;
    uint64_t resumes; /* the instance with which the sender has just quiesced, or 0 */
};

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire format is little-endian");
static_assert(sizeof(struct idm_ring_state) == 64, "wire format");
static_assert(offsetof(struct idm_header, epoch_asked) == 8, "wire format");
static_assert(offsetof(struct idm_header, to_zone) == 64, "wire format");
static_assert(offsetof(struct idm_header, from_zone) == 128, "wire format");
static_assert(offsetof(struct idm_header, grants) == 192, "wire format");
static_assert(sizeof(struct idm_header) == 704, "wire format");
static_assert(sizeof(struct idm_frame) == 24 && offsetof(struct idm_frame, offset) == 16, "wire format");
static_assert(sizeof(struct idm_hello) == 24, "wire format");
static_assert(sizeof(struct idm_frame) + IDM_PAYLOAD_MAX <= IDM_RING_SIZE, "a frame fits the ring");
