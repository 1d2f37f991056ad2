/* How much a domain runs, and where. */
#include <string.h>

#include "tools/xen/internal.h"

/* From hypervisor/patches. Their argument is one bitmap, as that of the node affinity calls is. */
enum { DOMCTL_SET_CPU_CLAIM = 4800, DOMCTL_GET_CPU_CLAIM = 4801 };

int xen_schedule_domain(struct xen *xen, uint32_t domain, uint16_t weight, uint16_t cap, struct err *e)
{
    struct xen_domctl_sched_credit credit = {weight, cap};
    struct xen_domctl_sched_credit2 credit2 = {weight, cap};
    int scheduler = 0, result = xc_sched_id(xen->control, &scheduler);
    if (result == 0)
        result = scheduler == XEN_SCHEDULER_CREDIT
                     ? xc_sched_credit_domain_set(xen->control, domain, &credit)
                     : xc_sched_credit2_domain_set(xen->control, domain, &credit2);
    return result < 0 ? err_sys(e, "set the weight and cap of domain %u", domain) : 0;
}

static int claim_call(xc_interface *control, uint32_t command, uint32_t domain, cpu_set_t *cpus)
{
    DECLARE_HYPERCALL_BUFFER(uint8_t, map);
    map = xc_hypercall_buffer_alloc(control, map, sizeof *cpus);
    if (!map)
        return -1;
    memcpy(map, cpus, sizeof *cpus);
    struct xen_domctl call = {.cmd = command, .domain = (domid_t)domain};
    call.u.nodeaffinity.nodemap = (struct xenctl_bitmap){.bitmap.p = map, .nr_bits = CPU_SETSIZE};
    int result = xc_domctl(control, &call), saved = errno;
    memcpy(cpus, map, sizeof *cpus);
    xc_hypercall_buffer_free(control, map);
    errno = saved;
    return result;
}

int xen_claim_cpus(struct xen *xen, uint32_t domain, const cpu_set_t *cpus, struct err *e)
{
    cpu_set_t copy = *cpus;
    return claim_call(xen->control, DOMCTL_SET_CPU_CLAIM, domain, &copy) < 0
               ? err_sys(e, "claim CPUs for domain %u", domain)
               : 0;
}

int xen_read_claim(struct xen *xen, uint32_t domain, cpu_set_t *cpus, struct err *e)
{
    CPU_ZERO(cpus);
    return claim_call(xen->control, DOMCTL_GET_CPU_CLAIM, domain, cpus) < 0
               ? err_sys(e, "ask for the CPUs of domain %u", domain)
               : 0;
}

bool xen_has_claims(struct xen *xen)
{
    cpu_set_t cpus;
    struct err ignored;
    return xen_read_claim(xen, 0, &cpus, &ignored) == 0;
}

static int set_affinity(xc_interface *control, uint32_t domain, uint32_t vcpus, const cpu_set_t *cpus,
                        uint32_t kind, struct err *e)
{
    int size = xc_get_cpumap_size(control);
    if (size <= 0)
        return err_sys(e, "ask Xen how many CPUs it can have");
    scoped_free uint8_t *hard = xcalloc((size_t)size, 1), *soft = xcalloc((size_t)size, 1);
    for (uint32_t vcpu = 0; vcpu < vcpus; vcpu++) {
        memcpy(kind == XEN_VCPUAFFINITY_HARD ? hard : soft, cpus, MIN((size_t)size, sizeof *cpus));
        if (xc_vcpu_setaffinity(control, domain, (int)vcpu, hard, soft, kind) < 0)
            return err_sys(e, "set the affinity of domain %u", domain);
    }
    return 0;
}

int xen_confine_domain(struct xen *xen, uint32_t domain, uint32_t vcpus, const cpu_set_t *cpus, struct err *e)
{
    return set_affinity(xen->control, domain, vcpus, cpus, XEN_VCPUAFFINITY_HARD, e);
}

int node_prefer(struct xen *xen, uint32_t domain, uint32_t vcpus, uint32_t node, struct err *e)
{
    struct xen_topology topology;
    if (xen_read_topology(xen, &topology, e) < 0)
        return -1;
    scoped_free uint8_t *nodes = xc_nodemap_alloc(xen->control);
    if (nodes)
        setbit(nodes, node);
    if (!nodes || xc_domain_node_setaffinity(xen->control, domain, nodes) < 0)
        return err_sys(e, "place domain %u on NUMA node %u", domain, node);
    cpu_set_t cpus = xen_cpus_of_node(&topology, node);
    return set_affinity(xen->control, domain, vcpus, &cpus, XEN_VCPUAFFINITY_SOFT, e);
}
