/* A zone's limits and terms, from its pod's resources. */
#include "cri/plan/internal.h"
#include "lib/text.h"
#include "lib/zone-limits.h"

enum { SHARES_PER_CPU = 1024, SHARES_MOST = 262144 };

/* The kernel's own needs grow with the zone. */
enum { KERNEL_SHARE = 16 };

/* For heartbeats, logs and probes, while the containers use all of their limit. */
enum { OWN_CPU_MILLIS = 50 };

/* Far past what zoned takes, and short of an overflow. */
#define MEMORY_MOST (GIB * GIB)

static uint64_t whole_mebibytes(uint64_t bytes)
{
    return bytes / MIB * MIB;
}

static uint64_t memory_for(uint64_t limit, uint64_t largest, uint64_t overhead)
{
    limit = MIN(limit, MEMORY_MOST);
    uint64_t given_up = MAX(MIN(largest, MEMORY_MOST), limit) - limit;
    return limit + whole_mebibytes(limit / KERNEL_SHARE) + whole_mebibytes(given_up / MEMORY_KEPT_ONE_IN) +
           overhead;
}

static uint32_t request_millis(const Runtime__V1__LinuxContainerResources *resources)
{
    int64_t shares = resources ? MIN(MAX(resources->cpu_shares, 0), SHARES_MOST) : 0;
    return (uint32_t)howmany(shares * 1000, SHARES_PER_CPU);
}

/* kubelet names a pod's class in its cgroup, unless it is Guaranteed. */
static bool is_guaranteed(const char *cgroup)
{
    return strstr(cgroup, "kubepods") && !strstr(cgroup, "burstable") && !strstr(cgroup, "besteffort");
}

Hedge__V1__ResizeRequest *plan_size(struct pool *pool, const struct settings *settings,
                                    struct plan_bounds bounds, const Runtime__V1__PodSandboxConfig *pod,
                                    const Runtime__V1__LinuxContainerResources *resources, struct err *e)
{
    const Runtime__V1__LinuxPodSandboxConfig *linux = pod->linux ?: cri_new(pool, linux_pod_sandbox_config);
    struct choices choices;
    if (plan_check_resources(resources, e) < 0 ||
        plan_read_annotations(pool, settings, pod, 0, &choices, e) < 0)
        return NULL;
    Hedge__V1__ResizeRequest *size = hedge_new(pool, resize_request);
    Hedge__V1__Terms *terms = size->terms = hedge_new(pool, terms);

    uint64_t limit = bounds.is_memory_unbounded ? 0 : plan_memory_limit(resources);
    uint64_t overhead =
        MIN(plan_memory_limit(linux->overhead), MEMORY_MOST) ?: settings->kubernetes.memory_overhead;
    /* A resize may have taken the limit below the annotation. */
    size->memory_bytes = MIN(choices.memory_bytes, limit ?: UINT64_MAX)
                             ?: limit ? memory_for(limit, bounds.largest_memory_limit, overhead)
                                      : 0;
    terms->unlimited_memory = !size->memory_bytes;
    terms->memory_request_bytes = overhead;

    uint32_t millis =
        bounds.is_cpu_unbounded ? 0 : (uint32_t)MIN(plan_cpu_millis(resources), ZONE_CPUS_MAX * 1000);
    size->cpu_millis = MIN(millis + OWN_CPU_MILLIS, roundup(millis, 1000));
    terms->unlimited_cpus = !millis;
    terms->cpu_request_millis = request_millis(resources);
    if (is_guaranteed(linux->cgroup_parent) && millis % 1000 == 0)
        terms->guaranteed_cpus = millis / 1000;
    return size;
}
