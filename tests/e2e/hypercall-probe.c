/* hypercall-probe DOMAIN: in a zone whose kernel has privcmd, names the questions about that domain which Xen
 * answers, and the uses of its grants which Xen's policy lets past. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <xenctrl.h>

#include <xen/sys/privcmd.h>

/* Nobody has it, so a call that is allowed still does nothing. */
enum { ABSENT_GRANT = 1 << 30 };

static int privcmd;

static long hypercall(uint64_t number, uint64_t first, const void *second)
{
    return ioctl(privcmd, IOCTL_PRIVCMD_HYPERCALL,
                 &(privcmd_hypercall_t){number, {first, (uintptr_t)second, 1}});
}

static void say_if(bool is_allowed, const char *name)
{
    if (is_allowed)
        puts(name);
}

static void ask(domid_t domain)
{
    say_if(hypercall(__HYPERVISOR_memory_op, XENMEM_current_reservation, &domain) >= 0, "memory");
    say_if(hypercall(__HYPERVISOR_memory_op, XENMEM_maximum_reservation, &domain) >= 0, "memory-limit");
    say_if(hypercall(__HYPERVISOR_event_channel_op, EVTCHNOP_status, &(evtchn_status_t){.dom = domain}) >= 0,
           "event-channels");
    gnttab_query_size_t size = {.dom = domain, .status = GNTST_general_error};
    hypercall(__HYPERVISOR_grant_table_op, GNTTABOP_query_size, &size);
    say_if(size.status == GNTST_okay, "grant-table");

    struct xen_domctl one = {
        .cmd = XEN_DOMCTL_getdomaininfo, .interface_version = XEN_DOMCTL_INTERFACE_VERSION, .domain = domain};
    say_if(hypercall(__HYPERVISOR_domctl, (uintptr_t)&one, NULL) >= 0, "name-and-cpu-time");
    struct xen_sysctl all = {.cmd = XEN_SYSCTL_getdomaininfolist,
                             .interface_version = XEN_SYSCTL_INTERFACE_VERSION};
    say_if(hypercall(__HYPERVISOR_sysctl, (uintptr_t)&all, NULL) >= 0, "all-domains");
}

static void use_grants(domid_t domain)
{
    gnttab_map_grant_ref_t map = {.flags = GNTMAP_host_map, .ref = ABSENT_GRANT, .dom = domain};
    hypercall(__HYPERVISOR_grant_table_op, GNTTABOP_map_grant_ref, &map);
    say_if(map.status != GNTST_permission_denied, "grant-map");
    gnttab_copy_t copy = {.source = {.u.ref = ABSENT_GRANT, .domid = domain},
                          .dest = {.u.ref = ABSENT_GRANT, .domid = DOMID_SELF},
                          .flags = GNTCOPY_source_gref | GNTCOPY_dest_gref};
    hypercall(__HYPERVISOR_grant_table_op, GNTTABOP_copy, &copy);
    say_if(copy.status != GNTST_permission_denied, "grant-copy");
}

int main(int argc, char **argv)
{
    if (argc != 2 || (privcmd = open("/dev/xen/privcmd", O_RDWR | O_CLOEXEC)) < 0)
        return EXIT_FAILURE;
    domid_t domain = (domid_t)strtoul(argv[1], NULL, 10);
    ask(domain);
    use_grants(domain);
    return EXIT_SUCCESS;
}
