/* The container of a driver zone. It passes its device's service on to the root zone, or wipes a card. */
#include <poll.h>
#include <stdio.h>

#include "lib/driver.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/netlink.h"
#include "lib/text.h"
#include "zone-driver/gpu/shares.h"
#include "zone-driver/services.h"
#include "zone-driver/sysfs.h"
#include "zone-driver/wipe.h"

enum { PATIENCE_MS = 60000, KERNEL_EVENTS = 1 };

static int serve(bool is_network, struct err *e)
{
    scoped_fd int events = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);
    struct sockaddr_nl group = {.nl_family = AF_NETLINK, .nl_groups = KERNEL_EVENTS};
    if (events < 0 || bind(events, (struct sockaddr *)&group, sizeof group) < 0)
        return err_sys(e, "watch for devices");
    /* The zone has nothing of its own to say. */
    file_write_text(AT_FDCWD, "/proc/sys/net/ipv6/conf/all/disable_ipv6", "1", &(struct err){0});
    for (;;) {
        scoped_free char *link = sysfs_find("/sys/bus/xen/devices/vif-0/net/*");
        int offered = !link ? 0 : is_network ? offer_card(link, e) : offer_disks(link, e);
        if (offered < 0)
            return -1;
        if (poll(&(struct pollfd){events, POLLIN, 0}, 1, offered ? -1 : PATIENCE_MS) == 0)
            return err_set(e, ENODEV, "no %s has appeared; does the kernel have a driver for the device?",
                           is_network ? "network card" : "disk");
        while (recv(events, NULL, 0, MSG_DONTWAIT) >= 0 || errno == ENOBUFS)
            continue;
    }
}

static int run(char **arguments, struct err *e)
{
    const char *job = arguments[0] ?: "";
    if (text_equal(job, DRIVER_GPU))
        return shares_serve(arguments + 1, e);
    if (text_equal(job, "wipe") && !arguments[1])
        return wipe_card(e);
    if ((text_equal(job, DRIVER_NETWORK) || text_equal(job, DRIVER_STORAGE)) && !arguments[1])
        return serve(text_equal(job, DRIVER_NETWORK), e);
    return err_set(e, EINVAL,
                   "usage: zone-driver " DRIVER_NETWORK "|" DRIVER_STORAGE "|wipe|" DRIVER_GPU
                   " SHARES QUOTA SERVER-MEMORY [FILE...]");
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct err e;
    if (run(argv + MIN(argc, 1), &e) == 0)
        return EXIT_SUCCESS;
    log_error("%s", e.text);
    return EXIT_FAILURE;
}
