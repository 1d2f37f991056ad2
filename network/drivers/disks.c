#include "network/drivers/disks.h"

#include <glob.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "lib/driver.h"
#include "lib/file.h"
#include "lib/netlink.h"
#include "lib/text.h"
#include "network/drivers/nbd.h"
#include "network/namespace.h"

#include <linux/if.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>

enum { RETRIES_IN_15_S = 3 };

static struct sockaddr_in end_of(uint32_t address, uint32_t disk)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)(DRIVER_FIRST_PORT + disk)),
                                .sin_addr = {htonl(address)}};
}

/* EADDRINUSE if this zone's disk has been connected before. */
static int dial(uint32_t disk, const char *space, const char *link, int timeout_ms, int client, struct err *e)
{
    scoped(namespace_leave) int previous = namespace_enter(space, e);
    scoped_free struct nlmsghdr *found =
        previous < 0 ? NULL : netlink_await_link(link, 0, timeout_ms, client, e);
    if (!found || driver_raise_link(netlink_link_index(found), DRIVER_ROOT_ADDRESS, e) < 0)
        return -1;
    /* A first packet that is lost would cost a second. */
    scoped_free struct nlmsghdr *running = netlink_await_link(link, IFF_RUNNING, timeout_ms, client, e);
    if (!running)
        return err_wrap(e, "wait for its link");
    struct sockaddr_in ours = end_of(DRIVER_ROOT_ADDRESS, disk), theirs = end_of(DRIVER_ZONE_ADDRESS, disk);
    scoped_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_SYNCNT, &(int){RETRIES_IN_15_S}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&ours, sizeof ours) < 0 ||
        connect(fd, (struct sockaddr *)&theirs, sizeof theirs) < 0)
        return err_sys(e, "connect to its disk");
    return fd_take(&fd);
}

static void list_links(const char *driver, glob_t *found)
{
    scoped_free char *pattern = xasprintf(DRIVER_DISK_LINKS "/%s/*", driver);
    glob(pattern, 0, NULL, found);
}

static int add_device(const char *driver, const Hedge__Net__DriverDisk *disk, const char *path,
                      int connection, struct err *e)
{
    scoped(globfree) glob_t known = {0};
    list_links(driver, &known);
    if (known.gl_pathc >= DRIVER_DISKS_MAX)
        return err_set(e, E2BIG, "it has offered more than %d disks", DRIVER_DISKS_MAX);
    scoped_free char *directory = xasprintf(DRIVER_DISK_LINKS "/%s", driver);
    int index =
        dir_make(directory, 0755, e) < 0 ? -1 : nbd_add(path, connection, disk->size, disk->block_size, e);
    if (index < 0)
        return -1;
    scoped_free char *device = xasprintf("/dev/nbd%d", index);
    return symlink(device, path) < 0 ? err_sys(e, "link %s", path) : 0;
}

int disks_connect(const char *driver, const Hedge__Net__DriverDisk *disk, const char *space, const char *link,
                  int timeout_ms, int client, struct err *e)
{
    if (!driver_is_disk_id(disk->id) || disk->number >= DRIVER_DISKS_MAX)
        return err_set(e, EINVAL, "that is not a disk's id and number");
    scoped_fd int connection = dial(disk->number, space, link, timeout_ms, client, e);
    if (connection < 0)
        return e->code == EADDRINUSE ? 0 : -1;
    scoped_free char *path = xasprintf(DRIVER_DISK_LINKS "/%s/%s", driver, disk->id);
    int index = nbd_find(path);
    if (index >= 0)
        return nbd_reconnect(index, path, connection, e);
    unlink(path);
    return add_device(driver, disk, path, connection, e);
}

/* A zone that has crashed closes nothing, and only the kernel still has the sockets. */
static int abort_connections(const char *space, struct err *e)
{
    scoped(namespace_leave) int previous = namespace_enter(space, e);
    if (previous < 0)
        return -1;
    scoped_fd int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    for (uint32_t disk = 0; disk < DRIVER_DISKS_MAX; disk++) {
        struct sockaddr_in ours = end_of(DRIVER_ROOT_ADDRESS, disk),
                           theirs = end_of(DRIVER_ZONE_ADDRESS, disk);
        struct inet_diag_req_v2 which = {.sdiag_family = AF_INET,
                                         .sdiag_protocol = IPPROTO_TCP,
                                         .id = {.idiag_sport = ours.sin_port,
                                                .idiag_dport = theirs.sin_port,
                                                .idiag_src = {ours.sin_addr.s_addr},
                                                .idiag_dst = {theirs.sin_addr.s_addr},
                                                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
        struct netlink_request request;
        netlink_begin(&request, SOCK_DESTROY, &which, sizeof which);
        if (netlink_change(fd, &request.header, 0, e) < 0 && e->code != ENOENT)
            return err_wrap(e, "cut its disks off");
    }
    return 0;
}

int disks_hold(const char *space, struct err *e)
{
    return namespace_exists(space) && abort_connections(space, e) < 0 ? -1 : namespace_remove(space, e);
}

int disks_remove(const char *driver, struct err *e)
{
    scoped(globfree) glob_t known = {0};
    list_links(driver, &known);
    for (size_t i = 0; i < known.gl_pathc; i++) {
        int index = nbd_find(known.gl_pathv[i]);
        if (index >= 0 && nbd_remove(index, e) < 0)
            return -1;
    }
    scoped_free char *directory = xasprintf(DRIVER_DISK_LINKS "/%s", driver);
    return tree_remove(directory, e);
}
