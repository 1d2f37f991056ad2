#include "cri/stream/tickets.h"

#include <nettle/memops.h>
#include <stdio.h>
#include <string.h>

#include "lib/message.h"
#include "lib/uuid.h"

void ticket_free(struct ticket **ticket)
{
    if (!*ticket)
        return;
    free((*ticket)->target);
    message_free((*ticket)->exec);
    message_free((*ticket)->attach);
    message_free((*ticket)->port_forward);
    free(pointer_take(*ticket));
}

static struct ticket *withdraw(struct tickets *tickets, struct ticket *ticket)
{
    TAILQ_REMOVE(&tickets->all, ticket, others);
    tickets->count--;
    return ticket;
}

static void drop_expired(struct tickets *tickets, uint64_t now_ms)
{
    for (struct ticket *oldest = NULL;
         (oldest = TAILQ_FIRST(&tickets->all)) && now_ms >= oldest->issued_ms + TICKET_LIFE_MS;) {
        withdraw(tickets, oldest);
        ticket_free(&oldest);
    }
}

static void *copy_if_any(const void *message)
{
    return message ? message_copy(message) : NULL;
}

const char *ticket_issue(struct tickets *tickets, struct ticket request, uint64_t now_ms, struct err *e)
{
    drop_expired(tickets, now_ms);
    if (tickets->count >= TICKETS_MAX) {
        err_record(e, ENOSPC, "the limit of %d streaming requests are waiting for their clients",
                   TICKETS_MAX);
        return NULL;
    }
    struct ticket *ticket = xcalloc(1, sizeof *ticket);
    *ticket = (struct ticket){.target = xstrdup(request.target),
                              .exec = copy_if_any(request.exec),
                              .attach = copy_if_any(request.attach),
                              .port_forward = copy_if_any(request.port_forward),
                              .stdin_once = request.stdin_once,
                              .issued_ms = now_ms};
    struct uuid token = uuid_random();
    const char *kind = request.exec ? "exec" : request.attach ? "attach" : "portforward";
    snprintf(ticket->path, sizeof ticket->path, "/%s/%s", kind, uuid_format(&token).text);
    TAILQ_INSERT_TAIL(&tickets->all, ticket, others);
    tickets->count++;
    return ticket->path;
}

struct ticket *ticket_redeem(struct tickets *tickets, const char *path, uint64_t now_ms)
{
    drop_expired(tickets, now_ms);
    size_t length = strlen(path);
    struct ticket *ticket = NULL;
    TAILQ_FOREACH (ticket, &tickets->all, others)
        if (strlen(ticket->path) == length && memeql_sec(ticket->path, path, length))
            return withdraw(tickets, ticket);
    return NULL;
}
