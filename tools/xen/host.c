#include <stdio.h>

#include "tools/xen/internal.h"

/* The libraries' own messages would repeat, without context, what our errors say. */
static void discard_message(xentoollog_logger *logger, xentoollog_level level, int code, const char *context,
                            const char *format, va_list args)
{
    (void)logger, (void)level, (void)code, (void)context, (void)format, (void)args;
}

xc_interface *control_open(struct err *e)
{
    static xentoollog_logger silent = {.vmessage = discard_message};
    xc_interface *control = xc_interface_open(&silent, &silent, 0);
    if (!control)
        err_record_errno(e, errno, "this is not the root zone of a Xen machine: open /dev/xen/privcmd");
    return control;
}

struct xen *xen_open(struct err *e)
{
    struct xen xen = {.control = control_open(e)};
    if (!xen.control)
        return NULL;
    xen.store = xs_open(0);
    xen.watcher = xen.store ? xs_open(0) : NULL;
    if (xen.watcher)
        return xmemdup(&xen, sizeof xen);
    err_record_errno(e, errno, "connect to xenstored");
    xs_close(xen.store);
    xc_interface_close(xen.control);
    return NULL;
}

int xen_host_info(struct xen *xen, struct xen_host *host, struct err *e)
{
    xc_physinfo_t info = {0};
    if (xc_physinfo(xen->control, &info) < 0)
        return err_sys(e, "ask Xen about the machine");
    *host = (struct xen_host){.cpus = info.nr_cpus,
                              .total_memory = info.total_pages * XC_PAGE_SIZE,
                              .free_memory = (info.free_pages - info.outstanding_pages) * XC_PAGE_SIZE};
    return 0;
}

struct xen_version xen_version(struct xen *xen)
{
    xen_extraversion_t extra = "";
    int number = xc_version(xen->control, XENVER_version, NULL);
    xc_version(xen->control, XENVER_extraversion, extra);
    struct xen_version version;
    snprintf(version.text, sizeof version.text, "%d.%d%s", number >> 16, number & 0xffff, extra);
    return version;
}

int xen_read_log(struct xen *xen, char *text, uint32_t *size, uint32_t *position, struct err *e)
{
    return xc_readconsolering(xen->control, text, size, 0, 1, position) < 0 ? err_sys(e, "read Xen's log")
                                                                            : 0;
}

static void add_cpu(struct xen_topology *topology, const xc_cputopo_t *cpus, uint32_t cpu)
{
    uint16_t first = cpus[cpu].core == XEN_INVALID_CORE_ID ? (uint16_t)cpu : 0;
    while (cpus[first].core != cpus[cpu].core || cpus[first].socket != cpus[cpu].socket)
        first++;
    CPU_SET(cpu, &topology->online);
    topology->cpu_end = cpu + 1;
    topology->core[cpu] = first;
    topology->node[cpu] = cpus[cpu].node < XEN_NODES_MAX ? cpus[cpu].node : 0;
}

int xen_read_topology(struct xen *xen, struct xen_topology *topology, struct err *e)
{
    scoped_free xc_cputopo_t *cpus = xcalloc(CPU_SETSIZE, sizeof *cpus);
    xc_meminfo_t nodes[XEN_NODES_MAX];
    unsigned cpu_count = CPU_SETSIZE, node_count = XEN_NODES_MAX;
    if (xc_cputopoinfo(xen->control, &cpu_count, cpus) < 0 ||
        xc_numainfo(xen->control, &node_count, nodes, NULL) < 0)
        return err_sys(e, "ask Xen about the machine's CPUs and NUMA nodes");
    *topology = (struct xen_topology){.node_count = node_count};
    /* Xen knows no core for the only CPU of a machine. */
    for (uint32_t cpu = 0; cpu < cpu_count; cpu++)
        if (cpus[cpu].core != XEN_INVALID_CORE_ID || cpus[cpu].node != XEN_INVALID_NODE_ID)
            add_cpu(topology, cpus, cpu);
    for (uint32_t node = 0; node < node_count; node++)
        topology->free_memory[node] = nodes[node].memfree;
    return 0;
}

int xen_watch_stops(struct xen *xen, struct err *e)
{
    int fd = xs_watch(xen->watcher, "@releaseDomain", "stops") ? xs_fileno(xen->watcher) : -1;
    return fd < 0 ? err_sys(e, "xenstore: watch for stopped domains") : fd;
}

void xen_clear_stops(struct xen *xen)
{
    for (char **event; (event = xs_check_watch(xen->watcher));)
        free(event);
}
