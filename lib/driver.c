#include "lib/driver.h"

#include <arpa/inet.h>

#include "lib/netlink.h"
#include "lib/text.h"

#include <linux/if.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyz"

int driver_check_name(const char *name, struct err *e)
{
    if (!strspn(name, LETTERS) || strlen(name) > DRIVER_NAME_MAX || name[strspn(name, LETTERS "0123456789-")])
        return err_set(e, EINVAL,
                       "\"%.60s\" is not up to %d letters, digits and '-' that start with a letter", name,
                       DRIVER_NAME_MAX);
    return 0;
}

bool driver_is_disk_id(const char *id)
{
    return *id && *id != '.' && text_is_word(id, DRIVER_DISK_ID_MAX, "/");
}

int driver_raise_link(int index, uint32_t address, struct err *e)
{
    struct netlink_request local, up;
    struct ifaddrmsg fixed = {.ifa_family = AF_INET, .ifa_prefixlen = 30, .ifa_index = (uint32_t)index};
    netlink_begin(&local, RTM_NEWADDR, &fixed, sizeof fixed);
    netlink_put_u32(&local, IFA_LOCAL, htonl(address));
    netlink_begin_link(&up, index, IFF_UP);
    netlink_put_u32(&up, IFLA_MTU, DRIVER_LINK_MTU);
    scoped_fd int fd = netlink_open(e);
    if (fd < 0 || netlink_change(fd, &local.header, NLM_F_CREATE | NLM_F_REPLACE, e) < 0 ||
        netlink_change(fd, &up.header, 0, e) < 0)
        return err_wrap(e, "set up the driver's link");
    return 0;
}
