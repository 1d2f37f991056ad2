#include "daemon/disk/mapper.h"

#include <fcntl.h>
#include <linux/dm-ioctl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "lib/text.h"
#include "lib/units.h"

enum { SECTOR = 512, TARGETS_MAX = 256, PARAMETERS_SIZE = 32 };

/* In the layout that DM_TABLE_LOAD takes. */
struct target {
    struct dm_target_spec spec;
    char parameters[PARAMETERS_SIZE];
};

struct request {
    struct dm_ioctl header;
    struct target targets[TARGETS_MAX];
};

/* What a table has where nothing is spliced in. */
struct padding {
    const char *type, *parameters;
};

/* The upper half of a cookie tells udev's rules to leave the disk alone: a zone writes what is on it. */
static const uint32_t udev_cookie = (0x0001 | 0x0002 | 0x0004 | 0x0008) << 16;

static int control_open(struct err *e)
{
    int control = open("/dev/" DM_DIR "/" DM_CONTROL_NODE, O_RDWR | O_CLOEXEC);
    return control < 0 ? err_sys(e, "open the device mapper (is the dm-mod module loaded?)") : control;
}

static struct dm_ioctl header_for(const char *name, uint32_t flags)
{
    struct dm_ioctl header = {.version = {DM_VERSION_MAJOR},
                              .data_size = sizeof header,
                              .data_start = sizeof header,
                              .flags = flags,
                              .event_nr = udev_cookie};
    snprintf(header.name, sizeof header.name, "%s", name);
    return header;
}

static void table_add(struct request *table, uint64_t start, uint64_t sectors, const char *type,
                      const char *parameters)
{
    struct target *target = &table->targets[table->header.target_count++];
    *target = (struct target){.spec = {.sector_start = start, .length = sectors, .next = sizeof *target}};
    snprintf(target->spec.target_type, sizeof target->spec.target_type, "%s", type);
    snprintf(target->parameters, sizeof target->parameters, "%s", parameters);
    table->header.data_size += sizeof *target;
}

static void table_pad(struct request *table, struct padding padding, uint64_t end)
{
    const struct target *last =
        table->header.target_count ? &table->targets[table->header.target_count - 1] : NULL;
    uint64_t start = last ? last->spec.sector_start + last->spec.length : 0;
    if (start < end)
        table_add(table, start, end - start, padding.type, padding.parameters);
}

static void table_append(struct request *table, struct padding padding, const struct dm_target_spec *spec,
                         const char *parameters)
{
    table_pad(table, padding, spec->sector_start);
    table_add(table, spec->sector_start, spec->length, "linear", parameters);
}

static const char *whole_device(dev_t device, char parameters[PARAMETERS_SIZE])
{
    snprintf(parameters, PARAMETERS_SIZE, "%u:%u 0", major(device), minor(device));
    return parameters;
}

static int table_apply(int control, struct request *table, struct err *e)
{
    /* Nothing here is mounted, and what is in flight may finish on the new table. */
    struct dm_ioctl resume = header_for(table->header.name, DM_SKIP_LOCKFS_FLAG | DM_NOFLUSH_FLAG);
    if (ioctl(control, DM_TABLE_LOAD, table) < 0 || ioctl(control, DM_DEV_SUSPEND, &resume) < 0)
        return err_sys(e, "load the table of disk %s", resume.name);
    return 0;
}

int mapper_create(const char *name, uint64_t size, bool writable, dev_t zeros, dev_t *device, struct err *e)
{
    scoped_fd int control = control_open(e);
    if (control < 0)
        return -1;
    struct dm_ioctl create = header_for(name, 0);
    if (ioctl(control, DM_DEV_CREATE, &create) < 0)
        return err_sys(e, "create disk %s", name);
    *device = (dev_t)create.dev;
    struct request table;
    table.header = header_for(name, writable ? 0 : DM_READONLY_FLAG);
    char parameters[PARAMETERS_SIZE];
    struct padding padding = {zeros ? "linear" : "zero", zeros ? whole_device(zeros, parameters) : ""};
    table_pad(&table, padding, size / SECTOR);
    return table_apply(control, &table, e);
}

int mapper_splice(const char *name, uint64_t offset, dev_t device, uint64_t size, struct err *e)
{
    scoped_fd int control = control_open(e);
    if (control < 0)
        return -1;
    struct request old, table;
    old.header = header_for(name, DM_STATUS_TABLE_FLAG);
    old.header.data_size = sizeof old;
    if (ioctl(control, DM_TABLE_STATUS, &old) < 0)
        return err_sys(e, "read the table of disk %s", name);
    if (old.header.flags & DM_BUFFER_FULL_FLAG || old.header.target_count + 2 > TARGETS_MAX)
        return err_set(e, E2BIG, "the table of disk %s is full", name);

    struct dm_target_spec added = {.sector_start = offset / SECTOR, .length = size / SECTOR};
    char added_parameters[PARAMETERS_SIZE];
    whole_device(device, added_parameters);
    table.header = header_for(name, old.header.flags & DM_READONLY_FLAG);
    const char *first = (const char *)&old + old.header.data_start;
    const struct dm_target_spec *lowest = (const void *)first;
    struct padding padding = {lowest->target_type, (const char *)(lowest + 1)};
    uint64_t end = 0;
    for (uint32_t i = 0, at = 0; i < old.header.target_count; i++) {
        const struct dm_target_spec *spec = (const void *)(first + at);
        end = spec->sector_start + spec->length;
        if (added.length && added.sector_start < end) {
            table_append(&table, padding, &added, added_parameters);
            added.length = 0;
        }
        if (!text_equal((const char *)(spec + 1), padding.parameters) &&
            spec->sector_start != added.sector_start)
            table_append(&table, padding, spec, (const char *)(spec + 1));
        at = spec->next;
    }
    table_pad(&table, padding, end);
    return table_apply(control, &table, e);
}

int mapper_remove(const char *name, struct err *e)
{
    scoped_fd int control = control_open(e);
    if (control < 0)
        return -1;
    struct dm_ioctl request = header_for(name, DM_DEFERRED_REMOVE);
    return ioctl(control, DM_DEV_REMOVE, &request) < 0 && errno != ENXIO ? err_sys(e, "remove disk %s", name)
                                                                         : 0;
}

char *mapper_message(const char *name, const char *message, size_t limit, struct err *e)
{
    size_t size = sizeof(struct dm_ioctl) + sizeof(struct dm_target_msg) + MAX(strlen(message), limit) + 1;
    scoped_free struct dm_ioctl *request = xcalloc(1, size);
    *request = header_for(name, 0);
    request->data_size = (uint32_t)size;
    memcpy((char *)(request + 1) + sizeof(struct dm_target_msg), message, strlen(message) + 1);
    scoped_fd int control = control_open(e);
    if (control < 0)
        return NULL;
    if (ioctl(control, DM_TARGET_MSG, request) < 0 || request->flags & DM_BUFFER_FULL_FLAG) {
        err_record_errno(e, request->flags & DM_BUFFER_FULL_FLAG ? E2BIG : errno, "tell disk %s \"%s\"", name,
                         message);
        return NULL;
    }
    return xstrdup(request->flags & DM_DATA_OUT_FLAG ? (const char *)request + request->data_start : "");
}

int mapper_find(const char *name, dev_t *device, bool *is_open, struct err *e)
{
    scoped_fd int control = control_open(e);
    struct dm_ioctl status = header_for(name, 0);
    if (control < 0)
        return -1;
    if (ioctl(control, DM_DEV_STATUS, &status) < 0)
        return err_sys(e, "find disk %s", name);
    *device = (dev_t)status.dev;
    *is_open = status.open_count > 0;
    return 0;
}

int mapper_wait_removed(const char *name, int timeout_ms, struct err *e)
{
    scoped_fd int control = control_open(e);
    if (control < 0)
        return -1;
    for (uint64_t deadline = monotonic_ns() / NS_PER_MS + (uint64_t)timeout_ms;;) {
        /* Once armed, the control device turns readable when any disk goes. */
        struct dm_ioctl arm = header_for("", 0), status = header_for(name, 0);
        arm.version[1] = 37;
        if (ioctl(control, DM_DEV_ARM_POLL, &arm) < 0 || ioctl(control, DM_DEV_STATUS, &status) < 0)
            return errno == ENXIO ? 0 : err_sys(e, "wait for disk %s", name);
        uint64_t now = monotonic_ns() / NS_PER_MS;
        if (now >= deadline)
            return err_set(e, EBUSY, "disk %s is still in use", name);
        poll(&(struct pollfd){.fd = control, .events = POLLIN}, 1, (int)(deadline - now));
    }
}
