/* How other threads reach the event loop. */
#pragma once

#include <sys/queue.h>
#include <systemd/sd-event.h>

#include "lib/base.h"

struct mailbox;

/* Embedded in whatever is handed over. */
struct letter {
    STAILQ_ENTRY(letter) next;
    void (*deliver)(struct letter *letter);
};

struct mailbox *mailbox_new(sd_event *loop, struct err *e);

/* From any thread. Letters are delivered on the loop, in order. */
void mailbox_post(struct mailbox *mailbox, struct letter *letter);

/* Runs `work` on a thread of its own, then `done` on the loop, with work's failure or NULL. */
void mailbox_run(struct mailbox *mailbox, int (*work)(void *job, struct err *e),
                 void (*done)(void *job, const struct err *failure), void *job);

/* Starts a detached thread. */
int thread_start(void *(*run)(void *), void *argument, struct err *e);
