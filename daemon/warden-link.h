/* zoned's conversation with a zone's warden. What a warden says is checked again here. */
#pragma once

#include "daemon/zone.h"

/* Makes the socket for a warden that is yet to start. Calls can be made at once, and wait for it. */
int warden_prepare(struct zone *zone, struct err *e);

/* Joins the warden of a zone that an earlier zoned started, or prepares for a new one. */
int warden_adopt(struct zone *zone, struct err *e);

/* Starts the warden if one is due, and returns true if that began a job. */
bool warden_advance(struct zone *zone);

/* Again, after a reload. */
void warden_tell_settings(struct zone *zone);

/* Has it log what the stopped zone left behind. `control` turns NULL when that is done. */
void warden_finish(struct zone *zone);
void warden_disconnect(struct zone *zone);

/* Tell the warden about a change in the container's claims, or of its removal. */
void warden_update_hold(struct container *container);
void warden_forget(struct container *container);

/* Renews `usage`; `usage_awaited` is true until then. */
void warden_ask_usage(struct zone *zone);

/* How long to wait before a call that was lost is made again. */
enum { CALL_RETRY_MS = 200 };

/* Opens a call to the zone. The observer receives FromWarden messages, for warden_answer. */
struct connection *warden_call(struct zone *zone, const Hedge__Idm__ToZone *request,
                               const struct connection_observer *observer, void *owner, struct err *e);
void warden_call_send(struct connection *call, const Hedge__Idm__ToZone *message);

/* Never NULL: anything but an answer reads as a failure. A failure's text is printable. */
const Hedge__Idm__FromZone *warden_answer(const void *message);

#define TO_ZONE(kind) HEDGE__IDM__TO_ZONE__KIND_##kind
#define FROM_ZONE(kind) HEDGE__IDM__FROM_ZONE__KIND_##kind

/* A ToZone message for the length of a statement: to_zone(SIGNAL, .signal = &signal). */
#define to_zone(kind, ...) \
    (&(Hedge__Idm__ToZone){ \
        PROTOBUF_C_MESSAGE_INIT(&hedge__idm__to_zone__descriptor), TO_ZONE(kind), {__VA_ARGS__}})
