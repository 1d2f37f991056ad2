/* Which pods get a zone, and what zone. */
#include "cri/plan/internal.h"
#include "lib/patterns.h"
#include "lib/text.h"
#include "lib/zone-limits.h"

enum { SHARES_PER_CPU = 1024, KERNEL_SHARE = 16, WINDOWS_FIELD = 9 };

/* Far past what zoned takes, and short of an overflow. */
#define MEMORY_MOST (GIB * GIB)

/* zoned keeps an eighth of it behind a reader, which has to cover the way back to a log's last mark. */
#define LOG_SIZE_LEAST (16 * MIB)

bool plan_wants_zone(const struct settings *settings, const char *handler,
                     const Runtime__V1__PodSandboxConfig *pod)
{
    if (text_equal(handler, "hedge") || text_equal(handler, "edera"))
        return true;
    const char *namespace = pod && pod->metadata ? pod->metadata->namespace_ : "";
    return patterns_match(settings->kubernetes.force_namespaces, namespace) &&
           !patterns_match(settings->kubernetes.exempt_namespaces, namespace);
}

static uint64_t memory_for(const struct settings *settings, const Runtime__V1__LinuxPodSandboxConfig *linux)
{
    if (!linux->resources || linux->resources->memory_limit_in_bytes <= 0)
        return settings->zones.memory;
    int64_t overhead = linux->overhead ? linux->overhead->memory_limit_in_bytes : 0;
    uint64_t limit = (uint64_t)linux->resources->memory_limit_in_bytes;
    /* The kernel's own needs grow with the zone, and the whole limit has to be left for the containers. */
    uint64_t growing = limit / KERNEL_SHARE / MIB * MIB;
    return MIN(limit, MEMORY_MOST) + growing +
           (overhead > 0 ? (uint64_t)overhead : settings->kubernetes.memory_overhead);
}

/* Whole CPUs: a fraction is enforced on the containers, and would otherwise slow the zone's own work. */
static uint32_t cpus_for(const struct settings *settings,
                         const Runtime__V1__LinuxContainerResources *resources, uint32_t node_cpus)
{
    uint64_t requested = resources ? howmany((uint64_t)MAX(resources->cpu_shares, 0), SHARES_PER_CPU) : 0;
    uint64_t limit = howmany(plan_cpu_millis(resources), 1000);
    return (uint32_t)MIN(MAX(requested, limit ?: settings->zones.cpus), MIN(node_cpus, ZONE_CPUS_MAX));
}

static Hedge__V1__Pair *pair(struct pool *pool, const char *name, const char *value)
{
    Hedge__V1__Pair *made = hedge_new(pool, pair);
    made->name = (char *)name;
    made->value = (char *)value;
    return made;
}

static int add_ports(struct pool *pool, const Runtime__V1__PodSandboxConfig *pod, Hedge__V1__Network *network,
                     struct err *e)
{
    static char *const protocols[] = {"tcp", "udp", "sctp"};
    for (size_t i = 0; i < pod->n_port_mappings; i++) {
        const Runtime__V1__PortMapping *wanted = pod->port_mappings[i];
        if (wanted->host_port == 0)
            continue;
        if ((size_t)wanted->protocol >= COUNT_OF(protocols))
            return err_set(e, EINVAL, "hostPort %d has an unknown protocol", wanted->host_port);
        Hedge__V1__PortMapping *port = hedge_new(pool, port_mapping);
        port->protocol = protocols[wanted->protocol];
        port->zone_port = (uint32_t)wanted->container_port;
        port->node_port = (uint32_t)wanted->host_port;
        port->node_address = wanted->host_ip;
        pool_append(pool, network, ports, port);
    }
    return 0;
}

static Hedge__V1__Network *network_for(struct pool *pool, const char *id,
                                       const Runtime__V1__PodSandboxConfig *pod)
{
    Hedge__V1__Network *network = hedge_new(pool, network);
    network->needs_configuration = true;
    pool_append(pool, network, cni_args, pair(pool, "K8S_POD_NAMESPACE", pod->metadata->namespace_));
    pool_append(pool, network, cni_args, pair(pool, "K8S_POD_NAME", pod->metadata->name));
    pool_append(pool, network, cni_args, pair(pool, "K8S_POD_INFRA_CONTAINER_ID", id));
    pool_append(pool, network, cni_args, pair(pool, "K8S_POD_UID", pod->metadata->uid));
    for (size_t i = 0; i < pod->n_annotations; i++)
        pool_append(pool, network, annotations,
                    pair(pool, pod->annotations[i]->key, pod->annotations[i]->value));
    if (pod->dns_config) {
        network->dns = hedge_new(pool, dns);
        share(network->dns, pod->dns_config, servers);
        share(network->dns, pod->dns_config, searches);
        share(network->dns, pod->dns_config, options);
    }
    return network;
}

static int fill_zone(struct pool *pool, const struct settings *settings, uint32_t node_cpus,
                     const Runtime__V1__PodSandboxConfig *pod, Hedge__V1__CreateRequest *zone, struct err *e)
{
    if (!pod || !pod->metadata || !*pod->metadata->name || !*pod->metadata->namespace_ ||
        !*pod->metadata->uid)
        return err_set(e, EINVAL, "a pod needs metadata with a name, a namespace and a uid");
    if (settings->zones.log_size < LOG_SIZE_LEAST)
        return err_set(e, EINVAL, "pods need a zones.log_size of at least 16 MiB in hedge.yaml");
    const Runtime__V1__LinuxPodSandboxConfig *linux = pod->linux ?: cri_new(pool, linux_pod_sandbox_config);
    /* The rest of its security context is for a pause container, which a zone does not have. */
    const Runtime__V1__LinuxSandboxSecurityContext *security =
        linux->security_context ?: cri_new(pool, linux_sandbox_security_context);
    struct choices choices;
    if (plan_check_not_windows(&pod->base, WINDOWS_FIELD, e) < 0 ||
        plan_check_namespaces(security->namespace_options, e) < 0 ||
        plan_user_namespace(pool, security->namespace_options, zone, e) < 0 ||
        plan_check_selinux(security->selinux_options, e) < 0 ||
        plan_check_resources(linux->resources, e) < 0 || plan_check_resources(linux->overhead, e) < 0 ||
        plan_read_annotations(pool, settings, pod, &choices, e) < 0)
        return -1;

    scoped_free char *full_name = xasprintf("%s.%s", pod->metadata->name, pod->metadata->namespace_);
    zone->name = plan_name(pool, full_name, zone->id);
    zone->owner = ZONE_OWNER;
    zone->hostname = pod->hostname;
    zone->kernel = choices.kernel ?: "";
    zone->memory_bytes = choices.memory_bytes ?: memory_for(settings, linux);
    zone->cpu_millis = 1000 * cpus_for(settings, linux->resources, node_cpus);
    for (size_t i = 0; i < linux->n_sysctls; i++) {
        Hedge__V1__Sysctl *sysctl = hedge_new(pool, sysctl);
        sysctl->name = linux->sysctls[i]->key;
        sysctl->value = linux->sysctls[i]->value;
        pool_append(pool, zone, sysctls, sysctl);
    }
    zone->network = network_for(pool, zone->id, pod);
    return add_ports(pool, pod, zone->network, e);
}

Hedge__V1__CreateRequest *plan_zone(struct pool *pool, const struct settings *settings, uint32_t node_cpus,
                                    const char *id, const Runtime__V1__PodSandboxConfig *pod, struct err *e)
{
    Hedge__V1__CreateRequest *zone = hedge_new(pool, create_request);
    zone->id = (char *)id;
    return fill_zone(pool, settings, node_cpus, pod, zone, e) < 0 ? NULL : zone;
}
