/* The init of the benchmark's xl guests. It only says, through xenstore, that it has been reached. */
#include <fcntl.h>
#include <stdint.h>
#include <sys/mount.h>
#include <unistd.h>
#include <xen/io/xs_wire.h>

#define KEY_AND_VALUE "/bench/init\0reached"

int main(void)
{
    struct {
        struct xsd_sockmsg header;
        char body[sizeof KEY_AND_VALUE];
    } request = {{.type = XS_WRITE, .len = sizeof KEY_AND_VALUE - 1}, KEY_AND_VALUE};
    int store = mount("dev", "/dev", "devtmpfs", 0, NULL) < 0 ? -1 : open("/dev/xen/xenbus", O_RDWR);
    if (store < 0 || write(store, &request, sizeof request.header + request.header.len) < 0)
        return 1;
    for (;;)
        pause();
}
