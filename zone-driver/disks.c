/* Finds the controller's disks, and serves each on a port of its own. */
#include <ctype.h>
#include <glob.h>
#include <net/if.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "lib/driver.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/text.h"
#include "zone-driver/nbd-server.h"
#include "zone-driver/services.h"
#include "zone-driver/sysfs.h"
#include "zone-driver/tcp.h"

static struct disk {
    char *name, *id;
    int fd, listener;
} disks[DRIVER_DISKS_MAX];
static int count;

/* Names such as sda may change from one boot to the next. */
static char *identify(const char *directory)
{
    scoped_free char *own = sysfs_read(directory, "wwid"), *devices = sysfs_read(directory, "device/wwid");
    char *id = xcalloc(DRIVER_DISK_ID_MAX + 1, 1);
    size_t length = 0;
    for (const char *letter = *own ? own : devices; *letter && length < DRIVER_DISK_ID_MAX; letter++)
        if (isalnum((unsigned char)*letter))
            id[length++] = *letter;
        else if (length && id[length - 1] != '-')
            id[length++] = '-';
    if (length && id[length - 1] == '-')
        id[length - 1] = '\0';
    return id;
}

/* No write is answered from this zone's memory, which a crash would lose. */
static int open_directly(const char *directory, struct err *e)
{
    scoped_free char *numbers = sysfs_read(directory, "dev"),
                     *node = xasprintf("/dev/%s", basename(directory));
    char *rest = NULL;
    unsigned long major_number = strtoul(numbers, &rest, 10);
    mknod(node, S_IFBLK | 0600, makedev(major_number, strtoul(rest + (*rest == ':'), NULL, 10)));
    int fd = open(node, O_RDWR | O_DIRECT | O_CLOEXEC);
    return fd < 0 ? err_sys(e, "open %s", node) : fd;
}

/* The root zone connects once. Whatever ends that ends the zone, and a new one takes its place. */
static void *serve(void *argument)
{
    const struct disk *disk = argument;
    struct err e;
    int connection = accept4(disk->listener, NULL, NULL, SOCK_CLOEXEC);
    if (connection < 0)
        err_record_errno(&e, errno, "accept");
    else
        nbd_serve(connection, disk->fd, &e);
    log_error("%s: %s", disk->name, e.text);
    _exit(EXIT_FAILURE);
}

static int check_identity(const char *name, const char *id, struct err *e)
{
    for (int i = 0; i < count; i++)
        if (text_equal(disks[i].id, id))
            return err_set(e, EEXIST, "%s and %s have one id, %s", disks[i].name, name, id);
    return count == DRIVER_DISKS_MAX ? err_set(e, E2BIG, "there are more than %d disks", DRIVER_DISKS_MAX)
                                     : 0;
}

static int offer_disk(const char *directory, struct err *e)
{
    for (int i = 0; i < count; i++)
        if (text_equal(disks[i].name, basename(directory)))
            return 0;
    scoped_free char *id = identify(directory);
    /* It is none of the controller's, or is not ready, and then another event follows. */
    scoped_fd int fd = *id ? open_directly(directory, e) : -1;
    if (fd < 0)
        return !*id || e->code == ENXIO || e->code == ENOMEDIUM ? 0 : -1;
    uint64_t size = 0;
    int block_size = 0;
    if (ioctl(fd, BLKGETSIZE64, &size) < 0 || ioctl(fd, BLKSSZGET, &block_size) < 0)
        return err_sys(e, "measure %s", basename(directory));
    if (!size)
        return 0;
    int listener =
        check_identity(basename(directory), id, e) < 0 ? -1 : tcp_listen(DRIVER_FIRST_PORT + count, 1, e);
    if (listener < 0)
        return -1;
    struct disk *disk = &disks[count++];
    *disk = (struct disk){xstrdup(basename(directory)), pointer_take(id), fd_take(&fd), listener};
    int failure = pthread_create(&(pthread_t){0}, NULL, serve, disk);
    if (failure)
        return err_code(e, failure, "start a thread");
    printf("disk %s %ju %d\n", disk->id, (uintmax_t)size, block_size);
    return 0;
}

int offer_disks(const char *link, struct err *e)
{
    if (!count && driver_raise_link((int)if_nametoindex(link), DRIVER_ZONE_ADDRESS, e) < 0)
        return -1;
    scoped(globfree) glob_t found = {0};
    glob("/sys/block/*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        /* One of the paths to an NVMe namespace, which has a disk of its own. */
        scoped_free char *hidden = sysfs_read(found.gl_pathv[i], "hidden");
        if (!text_equal(hidden, "1") && offer_disk(found.gl_pathv[i], e) < 0)
            return -1;
    }
    return count;
}
