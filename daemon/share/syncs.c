#include "daemon/share/syncs.h"

#include <pthread.h>

#include "daemon/share/files.h"
#include "daemon/share/late.h"

enum { THREADS = 3, STACK_SIZE = 64 * 1024 };

struct job {
    uint64_t unique;
    int fd; /* a copy, since the zone may release the handle meanwhile */
    bool only_data;
};

/* Each has a late answer reserved, so they fit. */
static struct job jobs[SHARE_LATE_ANSWERS];
static uint32_t added, taken;
static pthread_mutex_t queueing = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t job_added = PTHREAD_COND_INITIALIZER;

static int finish(struct job job)
{
    int result = or_errno(job.only_data ? fdatasync(job.fd) : fsync(job.fd));
    close(job.fd);
    return result;
}

static void *work(void *unused)
{
    (void)unused;
    for (;;) {
        pthread_mutex_lock(&queueing);
        while (taken == added)
            pthread_cond_wait(&job_added, &queueing);
        struct job job = jobs[taken++ % SHARE_LATE_ANSWERS];
        pthread_mutex_unlock(&queueing);
        late_give((struct share_late_answer){.unique = job.unique, .error = finish(job)});
    }
    return NULL;
}

int syncs_start(struct err *e)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int code = 0;
    pthread_t thread;
    for (int i = 0; i < THREADS && !code; i++)
        code = pthread_create(&thread, &attributes, work, NULL);
    pthread_attr_destroy(&attributes);
    return code ? err_code(e, code, "start a thread") : 0;
}

int serve_fsync(struct request *r)
{
    struct job job = {r->header.unique, fcntl(r->handle->fd, F_DUPFD_CLOEXEC, 0),
                      r->in.fsync.fsync_flags & FUSE_FSYNC_FDATASYNC};
    if (job.fd < 0)
        return -errno;
    if (!late_reserve())
        return finish(job);
    pthread_mutex_lock(&queueing);
    jobs[added++ % SHARE_LATE_ANSWERS] = job;
    pthread_mutex_unlock(&queueing);
    pthread_cond_signal(&job_added);
    return NO_ANSWER;
}
