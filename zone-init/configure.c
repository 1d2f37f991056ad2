#include "zone-init/configure.h"

#include <fcntl.h>
#include <linux/random.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>

#include "lib/netlink.h"
#include "lib/units.h"
#include "zone-init/boot.h"
#include "zone-init/child.h"
#include "zone-init/disk.h"
#include "zone-init/link.h"
#include "zone-init/listeners.h"
#include "zone-init/modules.h"
#include "zone-init/mounts.h"
#include "zone-init/network-files.h"
#include "zone-init/pci.h"
#include "zone-init/suspension.h"
#include "zone-init/sysctl.h"
#include "zone-init/userns.h"

#define ENTROPY_MAX 4096

static bool configured, has_sysctls;
static struct {
    enum { ADDONS_ABSENT, ADDONS_MOUNTING, ADDONS_MOUNTED } state;
    struct partition *partition;
    struct child mounter;
    struct err failure;
} addons;
static struct {
    uint32_t awaited; /* until the finder is started */
    struct child finder;
    struct err failure;
    bool settles;
} pci;
static struct child furnisher; /* of the namespaces that the user namespace owns */
static struct err furnishing_failure;

static int add_entropy(const ProtobufCBinaryData *entropy, struct err *e)
{
    if (entropy->len > ENTROPY_MAX)
        return err_set(e, EINVAL, "more than %d bytes of entropy were given", ENTROPY_MAX);
    scoped_free struct rand_pool_info *pool = xcalloc(1, sizeof *pool + entropy->len);
    pool->entropy_count = (int)entropy->len * 8;
    pool->buf_size = (int)entropy->len;
    memcpy(pool->buf, entropy->data, entropy->len);
    /* Without the reseed, a generator that is already running would not use it for up to a minute. */
    scoped_fd int fd = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    if (fd < 0 || ioctl(fd, RNDADDENTROPY, pool) < 0 || ioctl(fd, RNDRESEEDCRNG) < 0)
        return err_sys(e, "seed the random number generator");
    return 0;
}

static int set_clock(uint64_t ns, struct err *e)
{
    struct timespec time = {.tv_sec = (time_t)(ns / NS_PER_S), .tv_nsec = (long)(ns % NS_PER_S)};
    return clock_settime(CLOCK_REALTIME, &time) < 0 ? err_sys(e, "set the clock") : 0;
}

/* Only once: a repeated request must not undo what containers have set since. */
static int set_sysctls(const Configure *request, struct err *e)
{
    if (has_sysctls)
        return 0;
    for (size_t i = 0; i < request->n_sysctls; i++)
        if (sysctl_set(request->sysctls[i], e) < 0)
            return -1;
    has_sysctls = request->n_sysctls > 0;
    return 0;
}

struct furnishing {
    const Configure *request;
    int left_behind;
};

/* Some sysctls take ids, and some only the namespace's own root may set. */
static int run_furnisher(const void *context, struct failure *failure)
{
    const struct furnishing *furnishing = context;
    struct err *e = &failure->err;
    if (boot_raise_loopback(e) < 0 || link_take_along(furnishing->left_behind, e) < 0 ||
        userns_enter(0, e) < 0)
        return -1;
    return set_sysctls(furnishing->request, e);
}

static int begin_user_namespace(const Configure *request, struct err *e)
{
    scoped_fd int left_behind = netlink_open(e);
    if (left_behind < 0 || userns_make(request->user_namespace, e) < 0)
        return -1;
    struct child_plan plan = {
        .run = run_furnisher, .context = &(struct furnishing){request, left_behind}, .keep = left_behind};
    if (child_spawn(&furnisher, &plan, e) == 0)
        return 0;
    furnisher.failure.err = *e; /* for a repeated request, which finds the namespace made */
    return -1;
}

static int run_mounter(const void *context, struct failure *failure)
{
    struct err *e = &failure->err;
    if (partition_mount(context, ZONE_ADDONS, "squashfs", MS_RDONLY | MS_NODEV, NULL, e) < 0)
        return -1;
    int result = modules_publish(ZONE_ADDONS "/modules", e);
    if (result < 0)
        umount2(ZONE_ADDONS, MNT_DETACH);
    return result;
}

/* The partition is kept after a failure, for the next try: a zone's kernel never changes. */
static int begin_mounting(const Extent *extent, struct err *e)
{
    if (!addons.partition && !(addons.partition = partition_claim(DISK_IMAGES, extent, e)))
        return -1;
    if (child_spawn(&addons.mounter, &(struct child_plan){.run = run_mounter, .context = addons.partition},
                    e) < 0)
        return -1;
    addons.state = ADDONS_MOUNTING;
    return 0;
}

int configure_apply(const Configure *request, struct err *e)
{
    if (request->realtime_ns && set_clock(request->realtime_ns, e) < 0)
        return -1;
    if (request->user_namespace && !configured && !userns_exists() && begin_user_namespace(request, e) < 0)
        return err_wrap(e, "make the user namespace");
    if (*request->hostname && sethostname(request->hostname, strlen(request->hostname)) < 0)
        return err_sys(e, "set the host name \"%.100s\"", request->hostname);
    if (request->entropy.len && add_entropy(&request->entropy, e) < 0)
        return -1;
    if (suspension_end(request->counter_has_changed, e) < 0)
        return -1;
    if (!userns_exists() && set_sysctls(request, e) < 0)
        return -1;
    if (listeners_open(request->listening_ports, request->n_listening_ports, request->has_gpu_share, e) < 0)
        return -1;
    network_files_configure(request);
    addons.failure.code = 0;
    const Extent *extent = request->kernel_addons;
    if (extent && extent->size && addons.state == ADDONS_ABSENT && begin_mounting(extent, e) < 0)
        return err_wrap(e, "mount the kernel's addons");
    if (!configured)
        pci.awaited = request->pci_devices, pci.settles = !request->skips_settling;
    configured = true;
    configure_advance();
    return 0;
}

static void advance_addons(void)
{
    if (addons.state != ADDONS_MOUNTING || addons.mounter.alive)
        return;
    addons.state = ADDONS_MOUNTED;
    if (child_result(&addons.mounter, &addons.failure) < 0) {
        addons.state = ADDONS_ABSENT;
        err_prepend(&addons.failure, "mount the kernel's addons");
    }
}

static int run_finder(const void *count, struct failure *failure)
{
    int result = pci_take_up(*(const uint32_t *)count, &failure->err);
    if (result == 0 && pci.settles)
        pci_settle();
    return result;
}

/* Their drivers are among the addons. */
void configure_advance(void)
{
    network_files_advance();
    advance_addons();
    if (!pci.awaited || addons.state == ADDONS_MOUNTING || addons.failure.code)
        return;
    child_spawn(&pci.finder, &(struct child_plan){.run = run_finder, .context = &pci.awaited}, &pci.failure);
    pci.awaited = 0;
}

bool configure_is_settled(void)
{
    return configured && addons.state != ADDONS_MOUNTING && !furnisher.alive && !pci.finder.alive &&
           network_files_are_settled();
}

const struct err *configure_failure(void)
{
    if (child_result(&furnisher, &furnishing_failure) < 0)
        return &furnishing_failure;
    if (pci.failure.code || child_result(&pci.finder, &pci.failure) < 0)
        return &pci.failure;
    return addons.failure.code ? &addons.failure : NULL;
}

bool configure_has_modules(void)
{
    return addons.state == ADDONS_MOUNTED;
}
