/* A container's process and limits. */
#include "cri/plan/internal.h"
#include "lib/message.h"
#include "lib/signals.h"
#include "lib/text.h"
#include "lib/units.h"
#include "lib/zone-limits.h"

enum { SHARES_LEAST = 2, SHARES_MOST = 262144, WEIGHT_MOST = 10000 };

static int check_unified(const char *key, struct err *e)
{
    /* A zone has no swap, so it is within any limit on that. */
    if (text_equal(key, "memory.oom.group") || text_equal(key, "memory.swap.max"))
        return 0;
    scoped_free char *feature = xasprintf("the cgroup setting %s", key);
    return plan_refuse(e, feature, "it is not supported yet");
}

static int check_resources(const Runtime__V1__LinuxContainerResources *resources, struct err *e)
{
    for (size_t i = 0; i < resources->n_hugepage_limits; i++)
        if (resources->hugepage_limits[i]->limit)
            return plan_refuse(e, "huge pages", "paravirtual machines have none");
    if (*resources->cpuset_cpus || *resources->cpuset_mems)
        return plan_refuse(e, "a cpuset, as kubelet's static CPU and memory managers give it",
                           "it names the root zone's CPUs");
    for (size_t i = 0; i < resources->n_unified; i++)
        if (check_unified(resources->unified[i]->key, e) < 0)
            return -1;
    return 0;
}

/* runc's conversion from cgroup v1. */
static uint32_t weight_of(int64_t shares)
{
    if (shares <= 0)
        return 0;
    int64_t above_least = MIN(MAX(shares, SHARES_LEAST), SHARES_MOST) - SHARES_LEAST;
    return (uint32_t)(1 + above_least * (WEIGHT_MOST - 1) / (SHARES_MOST - SHARES_LEAST));
}

Hedge__V1__UpdateRequest *plan_limits(struct pool *pool, const struct plan_site *site,
                                      const Runtime__V1__LinuxContainerResources *resources, struct err *e)
{
    Hedge__V1__UpdateRequest *limits = hedge_new(pool, update_request);
    if (!resources)
        return limits;
    uint64_t millis = plan_cpu_millis(resources);
    limits->memory_bytes = MIN(plan_memory_limit(resources), site->memory_bytes);
    limits->cpu_millis = millis ? (uint32_t)MIN(MAX(millis, CPU_MILLIS_LEAST), site->cpu_millis) : 0;
    limits->cpu_weight = weight_of(resources->cpu_shares);
    return check_resources(resources, e) < 0 ? NULL : limits;
}

int plan_add_limits(struct pool *pool, const struct plan_site *site,
                    const Runtime__V1__LinuxContainerResources *resources, Hedge__V1__RunRequest *run,
                    struct err *e)
{
    const Hedge__V1__UpdateRequest *limits = plan_limits(pool, site, resources, e);
    if (!limits || !resources)
        return limits ? 0 : -1;
    run->memory_bytes = limits->memory_bytes;
    run->cpu_millis = limits->cpu_millis;
    run->confinement->cpu_weight = limits->cpu_weight;
    run->confinement->oom_score_adj = (int32_t)MIN(MAX(resources->oom_score_adj, INT32_MIN), INT32_MAX);
    for (size_t i = 0; i < resources->n_unified; i++)
        if (text_equal(resources->unified[i]->key, "memory.oom.group"))
            run->confinement->oom_kills_all = text_equal(resources->unified[i]->value, "1");
    return 0;
}

int plan_check_room(const struct plan_site *site, const Runtime__V1__LinuxContainerResources *wanted,
                    uint64_t memory_taken, struct err *e)
{
    uint64_t room = plan_memory_limit(site->resources) ?: site->memory_bytes;
    if (plan_memory_limit(wanted) > room - MIN(memory_taken, room))
        return err_set(e, ENOTSUP,
                       "a running zone cannot grow yet, and this one was made for limits of %s in all",
                       size_format(room).text);
    if (plan_cpu_millis(wanted) > MAX(plan_cpu_millis(site->resources), site->cpu_millis))
        return err_set(e, ENOTSUP, "a running zone cannot grow yet, and this one has %u CPUs",
                       site->cpu_millis / 1000);
    return 0;
}

/* The CRI numbers signals in the order of their names, and spells RTMIN+1 as RTMINPLUS1. */
static int choose_stop_signal(Runtime__V1__Signal wanted, Hedge__V1__RunRequest *run, struct err *e)
{
    if (wanted == RUNTIME__V1__SIGNAL__RUNTIME_DEFAULT)
        return 0;
    const ProtobufCEnumValue *value =
        protobuf_c_enum_descriptor_get_value(&runtime__v1__signal__descriptor, wanted);
    if (!value)
        return err_set(e, EINVAL, "the stop signal %d is unknown", wanted);
    const char *above = text_after(value->name, "SIGRTMINPLUS"),
               *below = text_after(value->name, "SIGRTMAXMINUS");
    scoped_free char *name = above   ? xasprintf("RTMIN+%s", above)
                             : below ? xasprintf("RTMAX-%s", below)
                                     : xstrdup(value->name);
    int number = 0;
    if (signal_parse(name, &number, e) < 0)
        return -1;
    run->stop_signal = (uint32_t)number;
    return 0;
}

static Hedge__V1__Process *process_for(struct pool *pool, const Runtime__V1__ContainerConfig *config)
{
    Hedge__V1__Process *process = hedge_new(pool, process);
    for (size_t i = 0; i < config->n_command; i++)
        pool_append(pool, process, args, message_bytes(config->command[i]));
    for (size_t i = 0; i < config->n_args; i++)
        pool_append(pool, process, args, message_bytes(config->args[i]));
    for (size_t i = 0; i < config->n_envs; i++) {
        char *assignment = pool_keep(pool, xasprintf("%s=%s", config->envs[i]->key, config->envs[i]->value));
        pool_append(pool, process, env, message_bytes(assignment));
    }
    process->directory = config->working_dir;
    process->terminal = config->tty;
    process->open_input = config->stdin;
    return process;
}

static int fill_run(struct pool *pool, const struct plan_site *site,
                    const Runtime__V1__ContainerConfig *config, Hedge__V1__RunRequest *run, struct err *e)
{
    if (config->n_cdi_devices)
        return plan_refuse(e, "CDI devices", "they are the node's, and so are their drivers");
    run->zone = (char *)site->zone_id;
    run->detach = run->keep_unread_output = true;
    run->replace_entrypoint = config->n_command > 0;
    run->process = process_for(pool, config);
    for (size_t i = 0; i < config->n_mounts + config->n_devices; i++) {
        Hedge__V1__Mount *mount = i < config->n_mounts
                                      ? plan_mount(pool, site, config->mounts[i], e)
                                      : plan_device(pool, site, config->devices[i - config->n_mounts], e);
        if (!mount)
            return -1;
        pool_append(pool, run, mounts, mount);
    }
    const Runtime__V1__LinuxContainerConfig *linux = config->linux ?: cri_new(pool, linux_container_config);
    if (plan_check_room(site, linux->resources, 0, e) < 0 ||
        plan_security(pool, linux->security_context, run, e) < 0 ||
        plan_add_limits(pool, site, linux->resources, run, e) < 0)
        return -1;
    return choose_stop_signal(config->stop_signal, run, e);
}

Hedge__V1__RunRequest *plan_container(struct pool *pool, const struct plan_site *site, const char *id,
                                      const Runtime__V1__ContainerConfig *config, struct err *e)
{
    if (!config || !config->metadata || !*config->metadata->name || !config->image ||
        !*config->image->image) {
        err_record(e, EINVAL, "a container needs a name and an image");
        return NULL;
    }
    Hedge__V1__RunRequest *run = hedge_new(pool, run_request);
    run->name = plan_name(pool, config->metadata->name, id);
    return fill_run(pool, site, config, run, e) < 0 ? NULL : run;
}
