#include "cri/accounting.h"

#include <sys/sysinfo.h>

#include "lib/file.h"
#include "lib/log.h"
#include "lib/text.h"

#define CGROUPS "/sys/fs/cgroup"
#define RUNC_PODS_LEAST (128 * MIB)

static uint64_t root_zone_memory(void)
{
    struct sysinfo info = {0};
    sysinfo(&info);
    return (uint64_t)info.totalram * info.mem_unit;
}

/* 0 unless kubelet runs under hedge-kubelet, which leaves this file. */
static uint64_t shown_memory(const struct cri *cri)
{
    struct err ignored;
    scoped_free char *path = xasprintf("%s/kubelet-meminfo", cri->settings->runtime_directory);
    scoped_free char *text = file_read(AT_FDCWD, path, 64 * KIB, NULL, &ignored);
    const char *total = text ? text_after(text, "MemTotal:") : NULL;
    return total ? strtoull(total, NULL, 10) * KIB : 0;
}

uint64_t accounting_node_memory(const struct cri *cri)
{
    return shown_memory(cri) ?: root_zone_memory();
}

/* 0 if there is no such file, and UINT64_MAX for "max". */
static uint64_t read_limit(const char *cgroup, const char *name)
{
    struct err ignored;
    scoped_free char *path = xasprintf(CGROUPS "/%s/%s", cgroup, name);
    scoped_free char *text =
        *cgroup && !strstr(cgroup, "..") ? file_read(AT_FDCWD, path, KIB, NULL, &ignored) : NULL;
    if (!text)
        return 0;
    return text_after(text, "max") ? UINT64_MAX : strtoull(text, NULL, 10);
}

struct plan_bounds accounting_pod_bounds(const Runtime__V1__PodSandboxConfig *pod)
{
    const char *cgroup = pod && pod->linux ? pod->linux->cgroup_parent : "";
    return (struct plan_bounds){.is_memory_unbounded = read_limit(cgroup, "memory.max") == UINT64_MAX,
                                .is_cpu_unbounded = read_limit(cgroup, "cpu.max") == UINT64_MAX};
}

static void cap(const struct cri *cri, const char *cgroup)
{
    uint64_t memory = root_zone_memory(), reserve = cri->settings->kubernetes.root_reserve;
    uint64_t most = MAX(memory - MIN(reserve, memory), RUNC_PODS_LEAST) / MIB * MIB;
    if (read_limit(cgroup, "memory.max") <= most)
        return;
    /* The write blocks while the kernel reclaims, so it comes down to that a little at a time. */
    uint64_t used = read_limit(cgroup, "memory.current");
    struct err e;
    scoped_free char *path = xasprintf(CGROUPS "/%s/memory.max", cgroup);
    if (file_write_number(AT_FDCWD, path, MAX(most, MIN(used, memory) - MIN(used, 16 * MIB)), &e) < 0)
        log_warning("keep runc's pods within the root zone: %s", e.text);
}

void accounting_cap_runc_pods(struct cri *cri, const Runtime__V1__PodSandboxConfig *pod)
{
    const char *parent = pod && pod->linux ? pod->linux->cgroup_parent : "",
               *name = strstr(parent, "kubepods");
    if (name) {
        free(cri->pods_cgroup);
        cri->pods_cgroup = xstrndup(parent, (size_t)(strchrnul(name, '/') - parent));
    }
    if (!shown_memory(cri))
        return;
    cap(cri, cri->pods_cgroup ?: "kubepods");
    if (!cri->pods_cgroup)
        cap(cri, "kubepods.slice");
}
