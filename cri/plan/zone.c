/* Which pods get a zone, and what zone. */
#include "cri/plan/internal.h"
#include "lib/patterns.h"
#include "lib/text.h"

enum { WINDOWS_FIELD = 9 };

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
        if (!text_equal(pod->annotations[i]->key, PLAN_LAST_APPLIED))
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

static int fill_zone(struct pool *pool, const struct settings *settings, struct plan_bounds bounds,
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
        plan_check_resources(linux->overhead, e) < 0 ||
        plan_read_annotations(pool, settings, pod, plan_memory_limit(linux->resources), &choices, e) < 0)
        return -1;
    const Hedge__V1__ResizeRequest *size = plan_size(pool, settings, bounds, pod, linux->resources, e);
    if (!size)
        return -1;

    scoped_free char *full_name = xasprintf("%s.%s", pod->metadata->name, pod->metadata->namespace_);
    zone->name = plan_name(pool, full_name, zone->id);
    zone->owner = ZONE_OWNER;
    zone->hostname = pod->hostname;
    zone->kernel = choices.kernel ?: "";
    zone->mode = choices.mode ?: "";
    /* If that zone ends, the pod starts afresh like any other. */
    zone->migrate_from = choices.old_pod && pod->metadata->attempt == 0 ? choices.old_pod : "";
    zone->memory_bytes = size->memory_bytes;
    zone->cpu_millis = size->cpu_millis;
    zone->terms = size->terms;
    zone->sleep_after_ms = choices.sleep_after_ms;
    for (size_t i = 0; i < linux->n_sysctls; i++) {
        Hedge__V1__Sysctl *sysctl = hedge_new(pool, sysctl);
        sysctl->name = linux->sysctls[i]->key;
        sysctl->value = linux->sysctls[i]->value;
        pool_append(pool, zone, sysctls, sysctl);
    }
    zone->network = network_for(pool, zone->id, pod);
    zone->network->policy = choices.policy;
    return add_ports(pool, pod, zone->network, e);
}

Hedge__V1__CreateRequest *plan_zone(struct pool *pool, const struct settings *settings,
                                    struct plan_bounds bounds, const char *id,
                                    const Runtime__V1__PodSandboxConfig *pod, struct err *e)
{
    Hedge__V1__CreateRequest *zone = hedge_new(pool, create_request);
    zone->id = (char *)id;
    return fill_zone(pool, settings, bounds, pod, zone, e) < 0 ? NULL : zone;
}
