/* IDM: streams of messages between a zone and its warden. One code for both ends; see docs/idm.md.
 *
 * It knows no event loop. Only idm_pump reads the ring and wakes the peer, so the owner calls it before every
 * sleep, and sleeps only if it returned 0. Handlers run only inside idm_pump, and may call any function on a
 * stream. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "lib/base.h"

/* The most output that one message from the zone may carry, and the largest messages. */
#define IDM_OUTPUT_MAX (64 * KIB)
#define IDM_FROM_ZONE_MAX (IDM_OUTPUT_MAX + KIB)
#define IDM_TO_ZONE_MAX MIB

#define IDM_CALLS_MAX 256
#define IDM_CONTAINERS_MAX 256
#define IDM_COMMAND_MAX 256 /* in an Event */
#define IDM_GROUPS_MAX 256  /* in an Identity */

/* The zone opens the durable streams, which flow only to the warden and outlive it: the report stream, and
 * one per container under the container's number. The warden opens calls, which flow both ways. */
#define IDM_REPORT_STREAM 0U
#define IDM_FIRST_CALL 0x80000000U

enum idm_role { IDM_ZONE, IDM_WARDEN };

enum idm_state {
    IDM_DOWN, /* no peer has said hello yet */
    IDM_UP,
    IDM_QUIESCING,
    IDM_QUIESCED, /* both ends have stopped, and the rings are empty */
    IDM_BROKEN,
};

struct idm;
struct idm_stream;

struct idm_message {
    const uint8_t *untrusted_data; /* a private copy, valid until the handler returns */
    size_t size;
    uint64_t end; /* the stream's offset after this message */
};

enum idm_verdict {
    IDM_CONSUMED, /* acknowledge it */
    IDM_LATER,    /* offer it again after idm_retry; meanwhile the sender runs out of credit */
};

/* A handler that returns -1 breaks the link. */
struct idm_handlers {
    /* The peer has begun a stream: a call in the zone, a durable stream in the warden. Give it an owner. */
    int (*opened)(void *link_owner, struct idm_stream *stream, struct err *e);
    /* Returns an idm_verdict, or -1. */
    int (*received)(void *stream_owner, const struct idm_message *message, struct err *e);
    /* idm_can_send has become true again. May be NULL. */
    void (*writable)(void *stream_owner);
    /* The peer ended the stream, or it was lost with the peer. The stream must not be used any more.
     * Never called for a durable stream in the zone, nor after idm_close or idm_reset. */
    void (*closed)(void *stream_owner);
};

/* The shared pages, and how to wake the peer. */
struct idm_memory {
    struct idm_header *header;
    uint8_t *rings;
    void (*notify)(void *context);
    void *context;
};

/* `instance` is not 0, and differs between one warden of a zone and the next. */
never_null struct idm *idm_new(enum idm_role role, uint64_t instance, const struct idm_handlers *handlers,
                               void *owner);
/* Calls no handler. Accepts NULL. */
void idm_free(struct idm *link);

/* Starts or resumes the link. The zone passes only fresh memory; the warden may pass the same again. */
void idm_attach(struct idm *link, const struct idm_memory *memory);

/* Before the memory goes. Messages wait for the next. */
void idm_detach(struct idm *link);

/* Does a bounded amount of work, with no system call but the notification. Returns 1 if more is waiting,
 * 0 if the peer will notify, and -1, once, when the link breaks. The next warden mends a broken link. */
int idm_pump(struct idm *link, struct err *e);

enum idm_state idm_state(const struct idm *link);

/* Stops both ends at a frame boundary, until the warden attaches again. The peer follows by itself. */
void idm_quiesce(struct idm *link);

/* For the warden of a zone that has stopped: lets idm_pump read what the zone left for an earlier warden. */
void idm_salvage(struct idm *link);

/* Both work while the link is down: messages wait. idm_open_call returns NULL at IDM_CALLS_MAX. */
never_null struct idm_stream *idm_open_durable(struct idm *link, uint32_t id, void *owner);
struct idm_stream *idm_open_call(struct idm *link, void *owner);

uint32_t idm_stream_id(const struct idm_stream *stream);
void idm_set_owner(struct idm_stream *stream, void *owner);

/* In `opened`: messages that end at or before `offset` are acknowledged without being offered. */
void idm_skip_to(struct idm_stream *stream, uint64_t offset);

/* Sends or queues a copy, which a durable stream keeps until it is acknowledged. Fails only if the message is
 * too large. It queues also without credit, for last words such as an exit; a source of bulk data stops while
 * !idm_can_send. */
int idm_send(struct idm_stream *stream, const void *protobuf_message, struct err *e);
int idm_send_bytes(struct idm_stream *stream, const void *data, size_t size, struct err *e);
bool idm_can_send(const struct idm_stream *stream);

/* Has the next idm_pump offer the message that was put off. */
void idm_retry(struct idm_stream *stream);

/* Both give the stream up: no handler is called for it again. idm_close first delivers what is queued,
 * idm_reset drops it. */
void idm_close(struct idm_stream *stream);
void idm_reset(struct idm_stream *stream);
