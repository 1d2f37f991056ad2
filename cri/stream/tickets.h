/* Requests that wait for their client. A ticket's path is the only credential. */
#pragma once

#include <sys/queue.h>
#include <systemd/sd-event.h>

#include "lib/base.h"
#include "proto/cri.pb-c.h"

enum { TICKETS_MAX = 1000, TICKET_LIFE_MS = 60000 };

struct ticket {
    char *target;
    /* Exactly one of these. */
    Runtime__V1__ExecRequest *exec;
    Runtime__V1__AttachRequest *attach;
    Runtime__V1__PortForwardRequest *port_forward;
    bool stdin_once;

    char path[64];
    uint64_t issued_ms;
    TAILQ_ENTRY(ticket) others;
};

/* It starts with TAILQ_INIT of `all`. */
struct tickets {
    TAILQ_HEAD(, ticket) all; /* oldest first */
    size_t count;
};

/* Keeps a deep copy of `request`, and returns its path. */
const char *ticket_issue(struct tickets *tickets, struct ticket request, uint64_t now_ms, struct err *e);

/* The ticket is then the caller's. NULL if there is none, or no longer. */
struct ticket *ticket_redeem(struct tickets *tickets, const char *path, uint64_t now_ms);
void ticket_free(struct ticket **ticket);

static inline uint64_t loop_now_ms(sd_event *loop)
{
    uint64_t now = 0;
    sd_event_now(loop, CLOCK_MONOTONIC, &now);
    return now / 1000;
}
