/* One call of the warden, for the files that carry calls out. */
#pragma once

#include "zone-init/container.h"

struct call {
    struct idm_stream *stream; /* NULL once it is answered or lost */
    ToZone *request;           /* NULL until it arrives */
    bool put_off;              /* a later message waits for the process or the connection */
    struct process *exec;      /* outlives the stream */
    bool exec_announced;
    struct child *errand; /* outlives the stream */
    struct dial *dial;
    TAILQ_ENTRY(call) next;
};

extern Hedge__Idm__Empty empty_message;

/* Does nothing once the call is answered or lost. */
void call_send(struct call *call, const FromZone *message);

/* These end it. */
void call_end_with(struct call *call, const FromZone *message);
void call_succeed(struct call *call);
void call_fail(struct call *call, const struct err *e);
void call_fail_as(struct call *call, struct failure failure);

/* Fails the call if there is none. */
struct container *call_require_container(struct call *call, uint32_t id);

/* call-process.c: exec and attach. */
void process_call_advance(struct call *call);
enum idm_verdict process_call_receive(struct call *call, const ToZone *message);

/* call-errand.c: link, update, and the calls about volumes. */
void errand_call_advance(struct call *call);

/* call-dial.c */
void dial_call_advance(struct call *call);
enum idm_verdict dial_call_receive(struct call *call, const ToZone *message);
