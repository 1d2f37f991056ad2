#include <semaphore.h>

#include "daemon/migration/internal.h"

struct errand {
    struct letter letter; /* first, so that its delivery finds the rest */
    struct zoned *zoned;
    loop_step *step;
    void *context;
    const char *awaited;
    uint64_t timeout_ms;
    struct err *e;

    struct watch watch;
    struct timer *deadline;
    int result;
    sem_t done;
};

static void finish(struct errand *errand, int result)
{
    LIST_REMOVE(&errand->watch, siblings);
    timer_cancel(&errand->deadline);
    errand->result = result;
    sem_post(&errand->done);
}

static void look(void *owner)
{
    struct errand *errand = owner;
    int result = errand->step(errand->context, errand->e);
    if (result || !errand->awaited)
        finish(errand, MIN(result, 0));
}

static void on_deadline(void *owner)
{
    struct errand *errand = owner;
    finish(errand, err_set(errand->e, ETIMEDOUT, "waited %g s for %s", (double)errand->timeout_ms / 1000,
                           errand->awaited));
}

static void begin(struct letter *letter)
{
    struct errand *errand = (struct errand *)letter;
    errand->watch = (struct watch){.changed = look, .owner = errand};
    LIST_INSERT_HEAD(&errand->zoned->watches, &errand->watch, siblings);
    if (errand->timeout_ms)
        timer_set(&errand->deadline, errand->zoned->loop, errand->timeout_ms, on_deadline, errand);
    look(errand);
}

int on_loop_until(struct zoned *zoned, loop_step *step, void *context, const char *awaited,
                  uint64_t timeout_ms, struct err *e)
{
    struct errand errand = {{.deliver = begin}, zoned, step, context, awaited, timeout_ms, .e = e};
    sem_init(&errand.done, 0, 0);
    mailbox_post(zoned->mailbox, &errand.letter);
    TEMP_FAILURE_RETRY(sem_wait(&errand.done));
    sem_destroy(&errand.done);
    return errand.result;
}
