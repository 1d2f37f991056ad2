#include "daemon/request.h"

#include <ctype.h>
#include <limits.h>

#include "daemon/volume/volumes.h"
#include "lib/text.h"
#include "lib/uuid.h"

enum {
    OWNER_SIZE_MAX = 256,
    SYSCTLS_MAX = 128,
    SYSCTL_SIZE_MAX = 4096, /* name and value together */
    CGROUP_SETTINGS_MAX = 64,
    CGROUP_SETTING_SIZE_MAX = 256, /* name and value, each */
    OOM_SCORE_MOST = 1000,
    CPU_WEIGHT_MOST = 10000,
    MOUNTS_MAX = 256,
};

static bool climbs(const char *path)
{
    scoped_free char *enclosed = xasprintf("/%s/", path);
    return strstr(enclosed, "/../") != NULL;
}

static int check_sysctl(const Hedge__V1__Sysctl *sysctl, struct err *e)
{
    if (strlen(sysctl->name) + strlen(sysctl->value) > SYSCTL_SIZE_MAX)
        return err_set(e, E2BIG, "sysctl %.200s is over the limit of %d bytes", sysctl->name,
                       SYSCTL_SIZE_MAX);
    if (!isalpha((unsigned char)*sysctl->name) || !text_is_word(sysctl->name, PATH_MAX, "") ||
        strstr(sysctl->name, ".."))
        return err_set(e, EINVAL, "\"%.200s\" is not the name of a sysctl", sysctl->name);
    return 0;
}

static int check_id_range(uint32_t first, uint32_t count, const char *kind, struct err *e)
{
    if (count == 0 || count > UINT32_MAX - first)
        return err_set(e, EINVAL,
                       "a user namespace needs at least one %s, and all below %u, not %u from %u on", kind,
                       UINT32_MAX, count, first);
    return 0;
}

int request_check_identity(const Hedge__V1__CreateRequest *request, struct err *e)
{
    struct uuid uuid;
    if (*request->id && !uuid_read(request->id, &uuid))
        return err_set(e, EINVAL, "the id \"%.100s\" is not a UUID in lower case, with hyphens", request->id);
    if (strlen(request->owner) > OWNER_SIZE_MAX || !text_is_utf8(request->owner))
        return err_set(e, EINVAL, "the owner is not UTF-8 text of at most %d bytes", OWNER_SIZE_MAX);
    if (!text_is_word(request->hostname, HOST_NAME_MAX, ""))
        return err_set(e, EINVAL, "the hostname \"%.300s\" is not up to %d ASCII characters without spaces",
                       request->hostname, HOST_NAME_MAX);
    const Hedge__V1__UserNamespace *ids = request->user_namespace;
    if (ids && (check_id_range(ids->first_uid, ids->uid_count, "uid", e) < 0 ||
                check_id_range(ids->first_gid, ids->gid_count, "gid", e) < 0))
        return -1;
    if (request->n_sysctls > SYSCTLS_MAX)
        return err_set(e, E2BIG, "a zone can have at most %d sysctls", SYSCTLS_MAX);
    for (size_t i = 0; i < request->n_sysctls; i++)
        if (check_sysctl(request->sysctls[i], e) < 0)
            return -1;
    return 0;
}

static int check_absolute(const char *path, const char *role, struct err *e)
{
    if (*path != '/' || strlen(path) >= PATH_MAX)
        return err_set(e, EINVAL, "the %s \"%.200s\" is not an absolute path of under %d bytes", role, path,
                       PATH_MAX);
    return 0;
}

int request_check_cpu_weight(uint32_t weight, struct err *e)
{
    if (weight > CPU_WEIGHT_MOST)
        return err_set(e, EINVAL, "a CPU weight can be from 1 to %d, not %u", CPU_WEIGHT_MOST, weight);
    return 0;
}

int request_check_cgroup_settings(Hedge__V1__CgroupSetting *const *settings, size_t count, struct err *e)
{
    if (count > CGROUP_SETTINGS_MAX)
        return err_set(e, E2BIG, "a container can have at most %d cgroup settings", CGROUP_SETTINGS_MAX);
    for (size_t i = 0; i < count; i++) {
        const char *name = settings[i]->name;
        if (!text_is_word(name, CGROUP_SETTING_SIZE_MAX, "/") ||
            !(text_after(name, "cpu.") || text_after(name, "memory.") || text_after(name, "pids.")))
            return err_set(e, EINVAL, "the cgroup setting \"%.200s\" is no file of cpu, memory or pids",
                           name);
        if (strlen(settings[i]->value) > CGROUP_SETTING_SIZE_MAX)
            return err_set(e, E2BIG, "the cgroup setting %s is over the limit of %d bytes", name,
                           CGROUP_SETTING_SIZE_MAX);
    }
    return 0;
}

int request_check_confinement(const Hedge__V1__Confinement *confinement, struct err *e)
{
    for (size_t i = 0; i < confinement->n_masked_paths; i++)
        if (check_absolute(confinement->masked_paths[i], "masked path", e) < 0)
            return -1;
    for (size_t i = 0; i < confinement->n_read_only_paths; i++)
        if (check_absolute(confinement->read_only_paths[i], "read-only path", e) < 0)
            return -1;
    for (size_t i = 0; i < confinement->n_device_files; i++)
        if (!text_after(confinement->device_files[i], "/dev/"))
            return err_set(e, EINVAL, "the device file %.100s is not below /dev",
                           confinement->device_files[i]);
    if (confinement->n_extra_groups > NGROUPS_MAX)
        return err_set(e, E2BIG, "a process can have at most %d groups", NGROUPS_MAX);
    if (!protobuf_c_enum_descriptor_get_value(&hedge__v1__confinement__processes__descriptor,
                                              (int)confinement->processes))
        return err_set(e, EINVAL, "%d is not a kind of process namespace", (int)confinement->processes);
    if ((confinement->processes == HEDGE__V1__CONFINEMENT__PROCESSES__TARGET) !=
        !!*confinement->process_target)
        return err_set(e, EINVAL,
                       "process_target must be given with the process namespace TARGET, and only then");
    if (confinement->oom_score_adj < -OOM_SCORE_MOST || confinement->oom_score_adj > OOM_SCORE_MOST)
        return err_set(e, EINVAL, "oom_score_adj can be from %d to %d, not %d", -OOM_SCORE_MOST,
                       OOM_SCORE_MOST, confinement->oom_score_adj);
    if (request_check_cgroup_settings(confinement->cgroup_settings, confinement->n_cgroup_settings, e) < 0)
        return -1;
    return request_check_cpu_weight(confinement->cpu_weight, e);
}

static int check_access(const Hedge__V1__Mount *mount, struct err *e)
{
    const Hedge__V1__Volume *volume = mount->volume;
    if (!volume_is_shared(volume))
        return volume->access || volume->follows_mounts || volume->create_missing || *volume->own_directory
                   ? err_set(e, EINVAL, "its options are only for SHARED and DEVICE volumes")
                   : 0;
    if (!protobuf_c_enum_descriptor_get_value(&hedge__v1__volume__access__descriptor, (int)volume->access))
        return err_set(e, EINVAL, "%d is not a kind of access", (int)volume->access);
    if (mount->read_only == (volume->access == VOLUME_ACCESS(WRITE)))
        return err_set(e, EINVAL, "read_only and the volume's access disagree");
    if (volume->follows_mounts && volume->access == VOLUME_ACCESS(READ))
        return err_set(e, EINVAL, "mounts that come later cannot be made read-only");
    return *volume->own_directory ? check_absolute(volume->own_directory, "own directory", e) : 0;
}

static int check_mount(const Hedge__V1__Mount *mount, struct err *e)
{
    const Hedge__V1__Volume *volume = mount->volume;
    if (!mount->destination[strspn(mount->destination, "/")])
        return err_set(e, EINVAL, "it would cover the root filesystem");
    if (!volume)
        return err_set(e, EINVAL, "it names no volume");
    if (!protobuf_c_enum_descriptor_get_value(&hedge__v1__volume__kind__descriptor, (int)volume->kind))
        return err_set(e, EINVAL, "%d is not a kind of volume", (int)volume->kind);
    if (volume->size_bytes && volume->kind != VOLUME_KIND(MEMORY))
        return err_set(e, EINVAL, "only a MEMORY volume has a size");
    if (*mount->sub_path == '/' || climbs(mount->sub_path) || strlen(mount->sub_path) >= PATH_MAX)
        return err_set(e, EINVAL, "the sub-path \"%.200s\" is not a path within the volume", mount->sub_path);
    if (check_access(mount, e) < 0)
        return -1;
    if (volume->kind == VOLUME_KIND(IMAGE))
        return mount->read_only ? 0 : err_set(e, EINVAL, "an image can only be mounted read-only");
    return check_absolute(volume->source, "source", e);
}

int request_check_mounts(Hedge__V1__Mount *const *mounts, size_t count, struct err *e)
{
    if (count > MOUNTS_MAX)
        return err_set(e, E2BIG, "a container can have at most %d mounts", MOUNTS_MAX);
    for (size_t i = 0; i < count; i++) {
        const char *destination = mounts[i]->destination;
        if (check_absolute(destination, "mount point", e) < 0)
            return -1;
        if (check_mount(mounts[i], e) < 0)
            return err_wrap(e, "the mount at %.200s", destination);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (text_equal(mounts[earlier]->destination, destination))
                return err_set(e, EINVAL, "there are two mounts at %.200s", destination);
    }
    return 0;
}
