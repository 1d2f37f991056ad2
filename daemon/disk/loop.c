#include "daemon/disk/loop.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

enum { TRIES = 64 };

static int claim(int control, int file, bool direct, struct err *e)
{
    struct loop_config config = {.fd = (uint32_t)file,
                                 .info.lo_flags = LO_FLAGS_AUTOCLEAR | (direct ? LO_FLAGS_DIRECT_IO : 0)};
    /* Another program can take the free device before we do. */
    for (int tries = 0; tries < TRIES; tries++) {
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        if (number < 0)
            break;
        char path[32];
        snprintf(path, sizeof path, "/dev/loop%d", number);
        scoped_fd int fd = open(path, O_RDWR | O_CLOEXEC);
        if (fd >= 0 && ioctl(fd, LOOP_CONFIGURE, &config) == 0)
            return fd_take(&fd);
        if (errno != EBUSY && errno != ENXIO)
            break;
    }
    return err_sys(e, "set up a loop device");
}

int loop_open(int file, bool direct, struct loop *loop, struct err *e)
{
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    scoped_fd int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    if (control < 0)
        return err_sys(e, "open /dev/loop-control (is the loop module loaded?)");
    pthread_mutex_lock(&one_at_a_time);
    scoped_fd int fd = claim(control, file, direct, e);
    pthread_mutex_unlock(&one_at_a_time);
    if (fd < 0)
        return -1;
    struct stat of_file, of_device;
    if (fstat(file, &of_file) < 0 || fstat(fd, &of_device) < 0)
        return err_sys(e, "examine a loop device");
    *loop = (struct loop){.device = of_device.st_rdev, .size = (uint64_t)of_file.st_size};
    return fd_take(&fd);
}
