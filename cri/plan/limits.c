/* A container's limits. */
#include <inttypes.h>

#include "cri/plan/internal.h"
#include "lib/text.h"
#include "lib/units.h"
#include "lib/zone-limits.h"

enum { SHARES_LEAST = 2, SHARES_MOST = 262144, WEIGHT_MOST = 10000 };
enum { DEFAULT_PERIOD_US = 100000, PERIOD_MOST_US = 1000000, QUOTA_LEAST_US = 1000 };

uint64_t plan_memory_limit(const Runtime__V1__LinuxContainerResources *resources)
{
    return resources ? (uint64_t)MAX(resources->memory_limit_in_bytes, 0) : 0;
}

uint64_t plan_cpu_millis(const Runtime__V1__LinuxContainerResources *resources)
{
    if (!resources || resources->cpu_quota <= 0)
        return 0;
    uint64_t period = resources->cpu_period > 0 ? (uint64_t)resources->cpu_period : DEFAULT_PERIOD_US;
    return howmany(MIN((uint64_t)resources->cpu_quota, UINT32_MAX) * 1000, period);
}

static int check_unified(const char *key, struct err *e)
{
    if (text_after(key, "cpu.") || text_after(key, "memory.") || text_after(key, "pids."))
        return 0;
    scoped_free char *feature = xasprintf("the unified cgroup setting %s", key);
    return plan_refuse(e, feature, "only those of cpu, memory and pids mean the same in its kernel");
}

int plan_check_resources(const Runtime__V1__LinuxContainerResources *resources, struct err *e)
{
    if (!resources)
        return 0;
    for (size_t i = 0; i < resources->n_hugepage_limits; i++)
        if (resources->hugepage_limits[i]->limit)
            return plan_refuse(e, "huge pages", "paravirtual machines have none");
    if (*resources->cpuset_cpus || *resources->cpuset_mems)
        return plan_refuse(e, "a cpuset, as kubelet's static CPU and memory managers give it",
                           "it names the root zone's CPUs");
    if (resources->cpu_period > PERIOD_MOST_US)
        return err_set(e, EINVAL, "a cpu_period is at most a second");
    for (size_t i = 0; i < resources->n_unified; i++)
        if (check_unified(resources->unified[i]->key, e) < 0)
            return -1;
    return 0;
}

static void add_setting(struct pool *pool, Hedge__V1__UpdateRequest *limits, char *name, char *value)
{
    Hedge__V1__CgroupSetting *setting = hedge_new(pool, cgroup_setting);
    setting->name = name;
    setting->value = value;
    pool_append(pool, limits, cgroup_settings, setting);
}

static void add_settings(struct pool *pool, const Runtime__V1__LinuxContainerResources *resources,
                         Hedge__V1__UpdateRequest *limits)
{
    int64_t period = resources->cpu_period;
    if (limits->cpu_millis && period > 0 && period != DEFAULT_PERIOD_US) {
        int64_t quota = MAX(limits->cpu_millis * period / 1000, QUOTA_LEAST_US);
        add_setting(pool, limits, "cpu.max",
                    pool_keep(pool, xasprintf("%" PRId64 " %" PRId64, quota, period)));
    }
    for (size_t i = 0; i < resources->n_unified; i++) {
        char *key = resources->unified[i]->key;
        /* A zone has no swap, so it is within any limit on that. */
        if (!text_after(key, "memory.swap.") && !text_after(key, "memory.zswap."))
            add_setting(pool, limits, key, resources->unified[i]->value);
    }
}

/* runc's conversion from cgroup v1. */
static uint32_t weight_of(int64_t shares)
{
    if (shares <= 0)
        return 0;
    int64_t above_least = MIN(MAX(shares, SHARES_LEAST), SHARES_MOST) - SHARES_LEAST;
    return (uint32_t)(1 + above_least * (WEIGHT_MOST - 1) / (SHARES_MOST - SHARES_LEAST));
}

/* The CRI has no field for it. kubelet gives a Guaranteed container the lowest OOM score, and another 1000
 * less its request in thousandths of the node's memory. With MemoryQoS it also sets memory.min. */
static uint64_t memory_request(const struct plan_site *site,
                               const Runtime__V1__LinuxContainerResources *resources)
{
    enum { GUARANTEED = -997, BURSTABLE_LEAST = 2, BURSTABLE_MOST = 999 };
    uint64_t limit = plan_memory_limit(resources), request = 0;
    struct err ignored; /* the zone refuses it by name */
    for (size_t i = 0; i < resources->n_unified; i++)
        if (text_equal(resources->unified[i]->key, "memory.min") &&
            size_parse(resources->unified[i]->value, &request, &ignored) == 0)
            return request;
    int64_t score = resources->oom_score_adj;
    if (score <= GUARANTEED)
        return limit;
    /* Too small to tell, but in an update 0 would keep the old request. */
    if (score == BURSTABLE_MOST)
        return 1;
    return score >= BURSTABLE_LEAST && score < BURSTABLE_MOST
               ? (uint64_t)(1000 - score) * site->node_memory / 1000
               : 0;
}

Hedge__V1__UpdateRequest *plan_limits(struct pool *pool, const struct plan_site *site,
                                      const Runtime__V1__LinuxContainerResources *resources, struct err *e)
{
    Hedge__V1__UpdateRequest *limits = hedge_new(pool, update_request);
    if (plan_check_resources(resources, e) < 0)
        return NULL;
    if (!resources)
        return limits;
    uint64_t millis = plan_cpu_millis(resources);
    limits->memory_bytes = MIN(plan_memory_limit(resources), site->memory_bytes);
    limits->memory_request_bytes = MIN(memory_request(site, resources), limits->memory_bytes ?: UINT64_MAX);
    limits->cpu_millis = millis ? (uint32_t)MIN(MAX(millis, CPU_MILLIS_LEAST), site->cpu_millis) : 0;
    limits->cpu_weight = weight_of(resources->cpu_shares);
    add_settings(pool, resources, limits);
    return limits;
}

int plan_add_limits(struct pool *pool, const struct plan_site *site,
                    const Runtime__V1__LinuxContainerResources *resources, Hedge__V1__RunRequest *run,
                    struct err *e)
{
    const Hedge__V1__UpdateRequest *limits = plan_limits(pool, site, resources, e);
    if (!limits || !resources)
        return limits ? 0 : -1;
    run->memory_bytes = limits->memory_bytes;
    run->memory_request_bytes = limits->memory_request_bytes;
    run->cpu_millis = limits->cpu_millis;
    run->confinement->cpu_weight = limits->cpu_weight;
    run->confinement->oom_score_adj = (int32_t)MIN(MAX(resources->oom_score_adj, INT32_MIN), INT32_MAX);
    share(run->confinement, limits, cgroup_settings);
    return 0;
}
