#include "lib/mailbox.h"

#include <pthread.h>
#include <sys/eventfd.h>

STAILQ_HEAD(letters, letter);

struct mailbox {
    pthread_mutex_t lock;
    struct letters letters;
    int bell;
};

struct errand {
    struct letter letter;
    struct mailbox *mailbox;
    int (*work)(void *job, struct err *e);
    void (*done)(void *job, const struct err *failure);
    void *job;
    int result;
    struct err failure;
};

static int on_bell(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    (void)source, (void)events;
    struct mailbox *mailbox = userdata;
    eventfd_t rings = 0;
    eventfd_read(fd, &rings);
    struct letters taken = STAILQ_HEAD_INITIALIZER(taken);
    pthread_mutex_lock(&mailbox->lock);
    STAILQ_CONCAT(&taken, &mailbox->letters);
    pthread_mutex_unlock(&mailbox->lock);
    for (struct letter *letter; (letter = STAILQ_FIRST(&taken));) {
        STAILQ_REMOVE_HEAD(&taken, next);
        letter->deliver(letter);
    }
    return 0;
}

struct mailbox *mailbox_new(sd_event *loop, struct err *e)
{
    scoped_free struct mailbox *mailbox = xcalloc(1, sizeof *mailbox);
    scoped_fd int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int result = bell < 0 ? -errno : sd_event_add_io(loop, NULL, bell, EPOLLIN, on_bell, mailbox);
    if (result < 0) {
        err_record_errno(e, -result, "make a mailbox");
        return NULL;
    }
    pthread_mutex_init(&mailbox->lock, NULL);
    STAILQ_INIT(&mailbox->letters);
    mailbox->bell = fd_take(&bell);
    return pointer_take(mailbox);
}

void mailbox_post(struct mailbox *mailbox, struct letter *letter)
{
    pthread_mutex_lock(&mailbox->lock);
    bool first = STAILQ_EMPTY(&mailbox->letters);
    STAILQ_INSERT_TAIL(&mailbox->letters, letter, next);
    pthread_mutex_unlock(&mailbox->lock);
    if (first)
        eventfd_write(mailbox->bell, 1);
}

int thread_start(void *(*run)(void *), void *argument, struct err *e)
{
    pthread_t thread;
    int result = pthread_create(&thread, NULL, run, argument);
    if (result != 0)
        return err_code(e, result, "start a thread");
    pthread_detach(thread);
    return 0;
}

static void errand_returned(struct letter *letter)
{
    scoped_free struct errand *errand = (struct errand *)letter;
    errand->done(errand->job, errand->result < 0 ? &errand->failure : NULL);
}

static void *errand_run(void *argument)
{
    struct errand *errand = argument;
    errand->result = errand->work(errand->job, &errand->failure);
    mailbox_post(errand->mailbox, &errand->letter);
    return NULL;
}

void mailbox_run(struct mailbox *mailbox, int (*work)(void *job, struct err *e),
                 void (*done)(void *job, const struct err *failure), void *job)
{
    struct errand *errand = xcalloc(1, sizeof *errand);
    *errand = (struct errand){
        .letter.deliver = errand_returned, .mailbox = mailbox, .work = work, .done = done, .job = job};
    if (thread_start(errand_run, errand, &errand->failure) < 0) {
        errand->result = -1;
        mailbox_post(mailbox, &errand->letter);
    }
}
