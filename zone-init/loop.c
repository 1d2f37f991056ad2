#include "zone-init/loop.h"

#include <limits.h>
#include <string.h>

#include "lib/units.h"

#define NEVER UINT64_MAX

static int epoll_fd = -1;
static uint32_t *ready; /* by descriptor */
static size_t ready_count;
static uint64_t wake_at = NEVER;

int loop_open(struct err *e)
{
    epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return epoll_fd < 0 ? err_sys(e, "create the event loop") : 0;
}

int loop_watch(int fd, uint32_t events, struct err *e)
{
    struct epoll_event event = {.events = events | EPOLLET, .data.fd = fd};
    if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
        return err_sys(e, "watch a descriptor");
    if ((size_t)fd >= ready_count) {
        size_t count = (size_t)fd + 64;
        ready = xreallocarray(ready, count, sizeof *ready);
        memset(ready + ready_count, 0, (count - ready_count) * sizeof *ready);
        ready_count = count;
    }
    return 0;
}

uint32_t loop_ready(int fd)
{
    return (size_t)fd < ready_count ? ready[fd] : 0;
}

void loop_clear(int fd)
{
    if ((size_t)fd < ready_count)
        ready[fd] = 0;
}

void loop_forget(int fd)
{
    /* Closing is not enough while a new child still has a copy. */
    epoll_ctl(epoll_fd, EPOLL_CTL_DEL, fd, NULL);
    loop_clear(fd);
}

void loop_close(int *fd)
{
    if (*fd >= 0)
        loop_forget(*fd);
    fd_close(fd);
}

void loop_again(void)
{
    wake_at = 0;
}

void loop_wake_at(uint64_t monotonic_deadline_ns)
{
    wake_at = MIN(wake_at, monotonic_deadline_ns);
}

static int timeout_ms(void)
{
    if (wake_at == NEVER)
        return -1;
    if (wake_at == 0)
        return 0;
    uint64_t now = monotonic_ns();
    return wake_at <= now ? 0 : (int)MIN(howmany(wake_at - now, NS_PER_MS), INT_MAX);
}

void loop_wait(void)
{
    struct epoll_event events[64];
    int count = epoll_wait(epoll_fd, events, COUNT_OF(events), timeout_ms());
    wake_at = NEVER;
    for (int i = 0; i < count; i++)
        ready[events[i].data.fd] |= events[i].events;
}
