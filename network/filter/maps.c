#include "network/filter/maps.h"

#include <bpf/libbpf.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "lib/file.h"
#include "lib/fingerprint.h"

extern const char filter_object[], filter_object_end[];

static size_t object_size(void)
{
    return (uintptr_t)filter_object_end - (uintptr_t)filter_object;
}

static char *pin_path(const struct settings *settings, const char *name)
{
    return xasprintf("%s/bpf/" FILTER_LAYOUT "/%s", settings->runtime_directory, name);
}

static const char *program_name(void)
{
    static char *name;
    if (!name)
        name =
            xasprintf("filter-%016" PRIx64, fingerprint_add(FINGERPRINT_START, filter_object, object_size()));
    return name;
}

static int mount_pins(const struct settings *settings, struct err *e)
{
    scoped_free char *path = xasprintf("%s/bpf", settings->runtime_directory),
                     *layout = pin_path(settings, "");
    struct statfs filesystem;
    if (dir_make(path, 0700, e) < 0)
        return -1;
    if ((statfs(path, &filesystem) < 0 || filesystem.f_type != BPF_FS_MAGIC) &&
        mount("bpf", path, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700") < 0)
        return err_sys(e, "mount %s", path);
    return dir_make(layout, 0700, e);
}

int maps_prepare(const struct settings *settings, struct err *e)
{
    scoped_free char *pins = pin_path(settings, ""), *program = pin_path(settings, program_name());
    if (mount_pins(settings, e) < 0)
        return -1;
    if (access(program, F_OK) == 0)
        return 0;
    struct bpf_object_open_opts options = {
        .sz = sizeof options, .object_name = "hedge", .pin_root_path = pins};
    struct bpf_object *object = bpf_object__open_mem(filter_object, object_size(), &options);
    int result = !object || bpf_object__load(object) < 0 ||
                         bpf_program__pin(bpf_object__next_program(object, NULL), program) < 0
                     ? err_sys(e, "load the packet filter, which needs Linux 6.1 or later with eBPF")
                     : 0;
    bpf_object__close(object);
    return result;
}

int maps_open(const struct settings *settings, const char *name, struct err *e)
{
    scoped_free char *path = pin_path(settings, name);
    int fd = bpf_obj_get(path);
    return fd < 0 ? err_sys(e, "open %s", path) : fd;
}

int maps_open_program(const struct settings *settings, struct err *e)
{
    return maps_open(settings, program_name(), e);
}

int maps_open_of_zone(const struct settings *settings, const char *name, uint32_t index, struct err *e)
{
    scoped_fd int outer = maps_open(settings, name, e);
    if (outer < 0)
        return -1;
    uint32_t id = 0;
    int fd = bpf_map_lookup_elem(outer, &index, &id) < 0 ? -1 : bpf_map_get_fd_by_id(id);
    return fd < 0 ? err_sys(e, "open the zone's map of %s", name) : fd;
}

int maps_make(enum bpf_map_type type, const char *name, size_t key_size, size_t value_size, size_t entries,
              struct err *e)
{
    struct bpf_map_create_opts options = {.sz = sizeof options, .map_flags = BPF_F_NO_PREALLOC};
    int fd =
        bpf_map_create(type, name, (uint32_t)key_size, (uint32_t)value_size, (uint32_t)entries, &options);
    return fd < 0 ? err_sys(e, "make a map of %s", name) : fd;
}

int maps_put(const struct settings *settings, const char *name, uint32_t index, const void *value,
             struct err *e)
{
    scoped_fd int map = maps_open(settings, name, e);
    if (map < 0)
        return -1;
    return bpf_map_update_elem(map, &index, value, BPF_ANY) < 0 ? err_sys(e, "change the map of %s", name)
                                                                : 0;
}

int maps_forget_zone(const struct settings *settings, uint32_t index, struct err *e)
{
    /* The first cuts it off. */
    static const char *const names[] = {"zones", "meters", "policies", "learnt", "flows"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        scoped_fd int map = maps_open(settings, names[i], e);
        if (map < 0)
            return -1;
        /* Deleting from a map of maps waits for every processor, even if nothing was there. */
        union {
            struct zone_entry zone;
            struct meters meters;
        } value;
        if (bpf_map_lookup_elem(map, &index, &value) == 0 && bpf_map_delete_elem(map, &index) < 0)
            return err_sys(e, "change the map of %s", names[i]);
    }
    return 0;
}

struct meters maps_read_meters(int map, uint32_t index)
{
    struct meters meters;
    return bpf_map_lookup_elem(map, &index, &meters) < 0 ? (struct meters){0} : meters;
}
