#include "zone-init/missed-devices.h"

#include <fcntl.h>

#include "idm/xenstore.h"

static const struct {
    const char *known_as, *node;
} devices[] = {
    {"/sys/bus/xen/devices/vbd-51712", "device/vbd/51712/look"}, /* xvda */
    {"/sys/bus/xen/devices/vbd-51728", "device/vbd/51728/look"}, /* xvdb */
    {"/sys/bus/xen/devices/vif-0", "device/vif/0/look"},
};

void missed_devices_point_out(void)
{
    scoped_fd int fd = open("/dev/xen/xenbus", O_RDWR | O_CLOEXEC);
    struct xenstore_message reply;
    /* The write fails for a device that is not there yet, which the watch will see. */
    struct err ignored;
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        if (access(devices[i].known_as, F_OK) < 0)
            xenstore_request(fd, XS_WRITE, devices[i].node, "", 0, &reply, &ignored);
}
