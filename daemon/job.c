#include "daemon/job.h"

#include <string.h>
#include <sys/stat.h>

#include "daemon/device/devices.h"
#include "daemon/disk/rate.h"
#include "daemon/disk/scratch.h"
#include "daemon/kept-consoles.h"
#include "daemon/network/network.h"
#include "daemon/resources/resources.h"
#include "daemon/volume/server.h"
#include "daemon/volume/volumes.h"
#include "daemon/warden-process.h"
#include "daemon/warden/log.h"
#include "lib/file.h"
#include "lib/text-append.h"

#define MODULES_ARCHIVE_MAX (64 * MIB)

/* quiet: each console line costs a round trip to the warden.
 * blkfront, netfront: they set memory aside for each queue, and blkfront 4 MiB more for persistent grants.
 * max_indirect_segments: a disk request's cost is mostly its round trip, so let one carry 512 KiB.
 * rcu_expedited: making a cgroup or a mount waits for grace periods, which on a few CPUs are cheap to force.
 * boot_wait_for_devices: it polls; zone-init waits for a disk only when it needs one.
 * noreplace-smp: on one CPU Linux would patch 7,000 lock prefixes away, changing page tables each time.
 * clocksource: Xen's own takes a system call to read. Linux goes back to it if the counter proves unsteady.
 * hash_entries: Linux would size these tables for good by the little memory that it boots with. */
const char kernel_command_line[] =
    "console=hvc0 quiet panic=-1 xen_blkfront.max_queues=1 xen_blkfront.feature_persistent=0 "
    "xen_blkfront.max_indirect_segments=128 xen_netfront.max_queues=1 rcupdate.rcu_expedited=1 "
    "initcall_blacklist=boot_wait_for_devices noreplace-smp memhp_default_state=online "
    "dhash_entries=32768 ihash_entries=16384 thash_entries=4096 clocksource=tsc";

/* There are none, and without PCI the search for them ends in errors. */
#define WITHOUT_ACPI_DEVICES "initcall_blacklist=acpi_init,pnpacpi_init "

/* A PV zone's memory is scattered over the machine, so a device needs bounce buffers. These are 8 MiB. */
#define WITH_PCI_DEVICES "iommu=soft swiotlb=4096"

/* Linux keeps page structures by the section, so the rest of the first costs little. */
#define FIRST_SECTION (128 * MIB)

struct running_job {
    struct job job;
    job_work *work;
};

static int job_run(void *argument, struct err *e)
{
    struct running_job *running = argument;
    return running->work(running->job.zone, &running->job, e);
}

static void job_returned(void *argument, const struct err *failure)
{
    scoped_free struct job *job = argument;
    job->zone->working = false;
    zone_changed(job->zone);
    job->done(job, failure);
}

static void launch(struct job job, job_work *work)
{
    struct running_job *running = xcalloc(1, sizeof *running);
    *running = (struct running_job){job, work};
    job.zone->working = true;
    mailbox_run(job.zone->zoned->mailbox, job_run, job_returned, running);
}

void job_start(struct zone *zone, struct container *container, job_work *work,
               void (*done)(struct job *job, const struct err *failure))
{
    launch((struct job){.zone = zone, .container = container, .done = done}, work);
}

void job_start_for_volume(struct zone *zone, struct volume *volume, job_work *work,
                          void (*done)(struct job *job, const struct err *failure))
{
    launch((struct job){.zone = zone, .volume = volume, .done = done}, work);
}

int zone_open_directory(struct zone *zone, struct err *e)
{
    scoped_free char *path = xasprintf("%s/logs", zone->directory);
    if ((zone->info->state == ZONE_STATE(STARTING) || zone->info->sleep) && dir_make(path, 0700, e) < 0)
        return -1;
    zone->log_directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (zone->log_directory < 0 || fchown(zone->log_directory, zone->uid, zone->uid) < 0)
        return err_sys(e, "open %s", path);
    return 0;
}

/* The kernel unpacks archives that follow one another as one. */
static char *initrd_with_modules(const struct zone *zone, size_t *size, struct err *e)
{
    const struct zoned *zoned = zone->zoned;
    size_t modules_size = 0;
    scoped_free char *modules =
        file_read(AT_FDCWD, zone->kernel.modules_path, MODULES_ARCHIVE_MAX, &modules_size, e);
    if (!modules)
        return NULL;
    *size = zoned->initrd_size + modules_size;
    char *joined = xreallocarray(NULL, 1, *size);
    memcpy(mempcpy(joined, zoned->initrd, zoned->initrd_size), modules, modules_size);
    return joined;
}

int job_build_domain(const struct zone *zone, struct job *job, struct err *e)
{
    const struct zoned *zoned = zone->zoned;
    const Hedge__V1__Zone *info = zone->info;
    /* Another kernel would lose the CPUs past maxcpus for good. It starts all, and zone-init unplugs them. */
    scoped_free char *command_line =
        info->elastic ? xasprintf("%s %smaxcpus=%u xen_elastic=%ju", kernel_command_line,
                                  info->mode == ZONE_MODE(PVH) ? WITHOUT_ACPI_DEVICES : "",
                                  resources_usual_cpus(zone), (uintmax_t)info->memory_bytes)
                      : xstrdup(kernel_command_line);
    if (info->n_devices)
        text_append(&command_line, " " WITH_PCI_DEVICES);
    struct xen_domain_spec spec = {
        .uuid = zone->uuid,
        .memory = resources_boot_memory(info),
        .address_space = FIRST_SECTION,
        .is_pvh = info->mode == ZONE_MODE(PVH),
        .has_pci_devices = info->n_devices > 0,
        .vcpus = info->possible_cpus,
        .node = info->n_numa_node ? info->numa_node[0] : XEN_ANY_NODE,
        .kernel_path = zone->kernel.elf_path,
        .initrd = zoned->initrd,
        .initrd_size = zoned->initrd_size,
        .command_line = command_line,
    };
    scoped_free char *joined = NULL;
    if (zone->kernel.modules_path &&
        !(spec.initrd = joined = initrd_with_modules(zone, &spec.initrd_size, e)))
        return -1;
    /* It gets its devices, and then its disks and its warden, while it boots. */
    if (xen_build_domain(zoned->xen, &spec, &job->built, e) < 0 ||
        xen_unpause_domain(zoned->xen, job->built.id, e) < 0 || devices_attach(zone, job->built.id, e) < 0)
        return -1;
    return info->is_driver && !info->serves_gpu ? xen_attach_interface(zoned->xen, job->built.id, NULL, e)
                                                : 0;
}

static int insert_image(const struct zone *zone, uint32_t slot, const char *path, struct job *job,
                        struct err *e)
{
    scoped_fd int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return err_sys(e, "open %s", path);
    return disk_insert(zone->info->id, DISK_IMAGES, slot, file, &job->extents[DISK_IMAGES], e);
}

int job_create_disks(const struct zone *zone, struct job *job, struct err *e)
{
    if (disks_create(zone->zoned->xen, zone->info->id, zone->info->domain, zone->info->kept_open, e) < 0)
        return -1;
    const char *addons = zone->kernel.addons_path;
    return addons ? insert_image(zone, SLOT_KERNEL_ADDONS, addons, job, e) : 0;
}

char *zone_sampling_mark(const struct zone *zone)
{
    return xasprintf("%s/sampled", zone->directory);
}

char *zone_memory_path(const struct zone *zone)
{
    return xasprintf("%s/memory", zone->directory);
}

char *zone_scratch_path(const struct zone *zone, uint32_t slot)
{
    return xasprintf("%s/scratch/%u", zone->directory, slot);
}

int job_place_container(const struct zone *zone, struct job *job, struct err *e)
{
    const struct container *container = job->container;
    scoped_free char *directory = xasprintf("%s/scratch", zone->directory);
    scoped_free char *path = zone_scratch_path(zone, container->slot);
    if (dir_make(directory, 0700, e) < 0)
        return -1;
    scoped_fd int scratch = scratch_create(zone->zoned->scratch, path, e);
    if (scratch < 0 || log_create(zone->log_directory, container->number, zone->uid, e) < 0 ||
        insert_image(zone, container->slot, container->image_path, job, e) < 0)
        return -1;
    return disk_insert(zone->info->id, DISK_WRITES, container->slot, scratch, &job->extents[DISK_WRITES], e);
}

int job_place_image_volume(const struct zone *zone, struct job *job, struct err *e)
{
    return insert_image(zone, job->volume->slot, job->volume->image_path, job, e);
}

int job_clear_container(const struct zone *zone, struct job *job, struct err *e)
{
    scoped_free char *path = zone_scratch_path(zone, job->container->slot);
    return tree_remove(path, e) | disks_clear_slot(zone->info->id, job->container->slot, e);
}

int job_tear_down(const struct zone *zone, struct job *job, struct err *e)
{
    (void)job;
    scoped_free char *scratch = xasprintf("%s/scratch", zone->directory), *memory = zone_memory_path(zone);
    uint32_t domain = 0;
    disk_rate_lift(zone);
    int result = warden_process_end(zone, e);
    /* In this order the kernel takes the disks apart while Xen frees the memory. */
    result |= disks_remove(zone->info->id, e);
    result |= xen_destroy_domain(zone->zoned->xen, &zone->uuid, &domain, e);
    result |= servers_end(zone, e);
    result |= disks_wait_removed(zone->info->id, e);
    if (result == 0)
        result = disk_rate_end(zone, domain, e) | xen_forget_domain(zone->zoned->xen, &zone->uuid, domain, e);
    result |= tree_remove(scratch, e) | tree_remove(memory, e);
    return result | tree_remove(zone->socket_path, e);
}

int job_release_network(const struct zone *zone, struct job *job, struct err *e)
{
    (void)job;
    return network_release(zone, e);
}

int job_delete_files(const struct zone *zone, struct job *job, struct err *e)
{
    (void)job;
    /* A zone whose record was lost may have a network all the same. */
    if (!zone_policy(zone) && network_release(zone, e) < 0)
        return -1;
    kept_consoles_add(zone);
    return tree_remove(zone->directory, e);
}
