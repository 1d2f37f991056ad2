#include "zone-init/boot.h"

#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "lib/file.h"
#include "zone-init/cgroup.h"
#include "zone-init/modules.h"
#include "zone-init/mounts.h"

static const struct {
    const char *path, *value;
} sysctls[] = {
    /* As kubelet sets it: a mapping larger than the zone is no error. */
    {"/proc/sys/vm/overcommit_memory", "1"},
    /* The kernel sizes these by the memory it boots with, which would leave a small zone's containers far
     * less than a node gives. Their cgroup bounds what they use. */
    {"/proc/sys/kernel/threads-max", "32768"},
    {"/proc/sys/fs/file-max", "4194304"},
    {"/proc/sys/net/ipv4/tcp_rmem", "4096 131072 6291456"},
    {"/proc/sys/net/ipv4/tcp_wmem", "4096 16384 4194304"},
    /* As on a node with Debian's defaults. */
    {"/proc/sys/kernel/pid_max", "4194304"},
    {"/proc/sys/kernel/dmesg_restrict", "1"},
    {"/proc/sys/fs/protected_fifos", "1"},
    {"/proc/sys/fs/protected_regular", "2"},
    {"/proc/sys/vm/mmap_min_addr", "65536"},
};

/* Every container inherits them. */
static const struct {
    int resource;
    rlim_t value;
} limits[] = {
    {RLIMIT_CORE, RLIM_INFINITY},
    {RLIMIT_NOFILE, 1048576},
    {RLIMIT_NPROC, RLIM_INFINITY},
    {RLIMIT_SIGPENDING, 32768},
};

/* If the kernel had no console to open, later descriptors would land on 0, 1 and 2. */
static int fill_standard_streams(struct err *e)
{
    while (fcntl(STDERR_FILENO, F_GETFD) < 0)
        if (open("/dev/null", O_RDWR) < 0)
            return err_sys(e, "open /dev/null");
    return 0;
}

/* pivot_root refuses to leave the kernel's rootfs, but not a bind mount of it. */
static int leave_rootfs(struct err *e)
{
    if (mount_bind("/", STAGE_ROOT, e) < 0)
        return -1;
    if (chdir(STAGE_ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return err_sys(e, "leave the initramfs");
    return 0;
}

int boot_early(struct err *e)
{
    if (leave_rootfs(e) < 0 || mount_virtual("devtmpfs", "/dev", MS_NOSUID, NULL, e) < 0 ||
        fill_standard_streams(e) < 0)
        return -1;
    return modules_boot(e);
}

int boot_raise_loopback(struct err *e)
{
    scoped_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK};
    return fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0 ? err_sys(e, "bring up the loopback interface")
                                                           : 0;
}

static int set_limits(struct err *e)
{
    for (size_t i = 0; i < COUNT_OF(sysctls); i++)
        if (file_write_text(AT_FDCWD, sysctls[i].path, sysctls[i].value, e) < 0)
            return -1;
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        if (setrlimit(limits[i].resource, &(struct rlimit){limits[i].value, limits[i].value}) < 0)
            return err_sys(e, "set resource limit %d", limits[i].resource);
    return 0;
}

int boot_late(struct err *e)
{
    /* A child on its way into a container is a copy of this process, and runs this file. The container may
     * neither look into the one nor change the other. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return err_sys(e, "protect PID 1");
    if (mount_set_flags("/", MS_RDONLY, e) < 0 || mount_virtual("proc", "/proc", MS_INERT, NULL, e) < 0 ||
        mount_virtual("sysfs", "/sys", MS_INERT, NULL, e) < 0 ||
        mount_virtual("cgroup2", ZONE_CGROUPS, MS_INERT, CGROUP_OPTIONS, e) < 0 ||
        mount_virtual("tmpfs", ZONE_SHM, MS_INERT, "mode=1777,size=65536k", e) < 0 ||
        boot_raise_loopback(e) < 0 || set_limits(e) < 0)
        return -1;
    return cgroups_open(e);
}
