#include "zone-init/share.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "idm/wire.h"
#include "idm/zone-end.h"
#include "lib/file.h"
#include "zone-init/console.h"
#include "zone-init/mounts.h"
#include "zone-init/share-relay.h"

#define GRANT_LIMIT "/sys/module/xen_gntalloc/parameters/limit"

enum { PAGES = 1 + SHARE_BODY_PAGES };

/* The relay's descriptors. */
enum { FUSE_FD = 3, EVENTS_FD, PAGES_FD };

struct share {
    int pages, events; /* until the relay has them */
    uint32_t port;
    int relay; /* a pidfd */
};

static size_t share_count;

/* With room for as many again, whose servers have yet to let go of them. */
static int raise_grant_limit(struct err *e)
{
    static bool raised;
    char limit[16];
    snprintf(limit, sizeof limit, "%d", 1 + IDM_RING_PAGES + 2 * SHARES_MAX * PAGES);
    if (!raised && file_write_text(AT_FDCWD, GRANT_LIMIT, limit, e) < 0)
        return -1;
    raised = true;
    return 0;
}

static int grant_pages(struct share *share, uint32_t *header_grant, struct err *e)
{
    uint32_t grants[PAGES];
    if (raise_grant_limit(e) < 0 || (share->pages = zone_end_grant(grants, PAGES, e)) < 0)
        return -1;
    struct share_header *header =
        mmap(NULL, SHARE_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, share->pages, 0);
    if (header == MAP_FAILED)
        return err_sys(e, "map a granted page");
    header->version = SHARE_VERSION;
    memcpy(header->grants, grants + 1, sizeof header->grants);
    munmap(header, SHARE_PAGE_SIZE);
    *header_grant = grants[0];
    return 0;
}

struct share *share_create(uint32_t *header_grant, uint32_t *port, struct err *e)
{
    if (share_count == SHARES_MAX) {
        err_record(e, ENOSPC, "a zone holds at most %d shared volumes", SHARES_MAX);
        return NULL;
    }
    struct share *share = xcalloc(1, sizeof *share);
    share->pages = share->events = share->relay = -1;
    share_count++;
    if (grant_pages(share, header_grant, e) < 0 ||
        (share->events = zone_end_open_port(0, &share->port, e)) < 0) {
        share_destroy(share);
        return NULL;
    }
    *port = share->port;
    return share;
}

static uint32_t relay_port;

static void ring_bell(void)
{
    zone_end_notify(EVENTS_FD, relay_port);
}

static void wait_for_bell(int timeout_ms)
{
    share_wait_for_event(EVENTS_FD, timeout_ms);
}

static int keep_only(const struct share *share, int fuse, struct err *e)
{
    int kept[] = {fuse, share->events, share->pages};
    /* First out of the way of the numbers that they are to have. */
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        kept[i] = fcntl(kept[i], F_DUPFD, PAGES_FD + 1);
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (dup2(kept[i], FUSE_FD + (int)i) < 0)
            return err_sys(e, "arrange descriptors");
    return close_range(PAGES_FD + 1, ~0U, 0) < 0 ? err_sys(e, "close descriptors") : 0;
}

static int run_relay(const struct share *share, int fuse, struct err *e)
{
    if (keep_only(share, fuse, e) < 0 ||
        file_write_text(AT_FDCWD, "/proc/self/oom_score_adj", "-1000", e) < 0)
        return -1;
    prctl(PR_SET_NAME, "share-relay", 0, 0, 0);
    uint8_t *pages = mmap(NULL, PAGES * SHARE_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, PAGES_FD, 0);
    if (pages == MAP_FAILED)
        return err_sys(e, "map the granted pages");
    relay_port = share->port;
    struct share_ring ring = {(void *)pages, (void *)(pages + SHARE_PAGE_SIZE), ring_bell, wait_for_bell};
    return share_relay(FUSE_FD, &ring, e);
}

/* Not through child.h, whose children may start no thread. Its reaper collects this one all the same. */
static int start_relay(struct share *share, int fuse, struct err *e)
{
    pid_t pid = fork();
    if (pid < 0)
        return err_sys(e, "create a process");
    if (pid == 0) {
        if (run_relay(share, fuse, e) == 0)
            _exit(EXIT_SUCCESS);
        err_prepend(e, "relay a shared volume");
        console_print(e->text);
        _exit(EXIT_FAILURE);
    }
    if ((share->relay = (int)syscall(SYS_pidfd_open, pid, 0)) < 0) {
        err_record_errno(e, errno, "keep hold of the relay");
        kill(pid, SIGKILL);
        return -1;
    }
    fd_close(&share->pages);
    fd_close(&share->events);
    return 0;
}

int share_mount(struct share *share, const char *target, bool is_file, struct err *e)
{
    if (share->relay >= 0)
        return 0;
    scoped_fd int fuse = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (fuse < 0)
        return err_sys(e, "a shared volume needs FUSE in the zone's kernel: open /dev/fuse");
    scoped_free char *options =
        xasprintf("fd=%d,rootmode=%o,user_id=0,group_id=0,allow_other,default_permissions,max_read=%d", fuse,
                  is_file ? S_IFREG : S_IFDIR, SHARE_DATA_MAX);
    if (mount("hedge", target, "fuse", MS_NODEV, options) < 0)
        return err_sys(e, "mount a shared volume on %s", target);
    if (start_relay(share, fuse, e) == 0)
        return 0;
    umount2(target, MNT_DETACH);
    return -1;
}

void share_destroy(struct share *share)
{
    if (!share)
        return;
    if (share->relay >= 0)
        syscall(SYS_pidfd_send_signal, share->relay, SIGKILL, NULL, 0);
    fd_close(&share->relay);
    fd_close(&share->pages);
    fd_close(&share->events);
    share_count--;
    free(share);
}
