#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lib/units.h"
#include "tools/xen/kernel-file.h"
#include "tools/xen/pvh.h"

/* Xen's TSC_MODE_NEVER_EMULATE. By default it traps every read of a counter that it does not trust, though
 * Linux corrects for such a counter itself. */
enum { NATIVE_TIME_STAMPS = 2 };

struct build {
    xc_interface *control;
    const struct xen_domain_spec *spec;
    uint32_t domain;
    uint32_t store_port, console_port;
    xen_pfn_t store_frame;
};

static int create(struct build *build, struct err *e)
{
    bool is_pvh = build->spec->is_pvh;
    struct xen_domctl_createdomain config = {
        .flags = (is_pvh ? XEN_DOMCTL_CDF_hvm | XEN_DOMCTL_CDF_hap : 0) |
                 (build->spec->has_pci_devices ? XEN_DOMCTL_CDF_iommu : 0),
        .arch.emulation_flags = is_pvh ? XEN_X86_EMU_LAPIC : 0,
        .max_vcpus = build->spec->vcpus,
        .max_evtchn_port = EVENT_PORTS_MAX,
        .max_grant_frames = GRANT_FRAMES_MAX,
        /* It serves no device, so it has no need to map another domain's pages. */
        .max_maptrack_frames = 0,
        .grant_opts = XEN_DOMCTL_GRANT_version(1),
    };
    memcpy(config.handle, build->spec->uuid.bytes, sizeof config.handle);
    return xc_domain_create(build->control, &build->domain, &config) < 0 ? err_sys(e, "create a domain") : 0;
}

static int equip(struct build *build, struct err *e)
{
    xc_interface *control = build->control;
    uint64_t memory = build->spec->memory;
    if (xc_domain_set_tsc_info(control, build->domain, NATIVE_TIME_STAMPS, 0, 0, 0) < 0)
        return err_sys(e, "give the domain the time-stamp counter");
    if (xc_domain_max_vcpus(control, build->domain, build->spec->vcpus) < 0 ||
        xc_cpuid_apply_policy(control, build->domain, false, NULL, 0, true, false, false, NULL, NULL) < 0)
        return err_sys(e, "give the domain %u CPUs", build->spec->vcpus);
    if (xc_domain_setmaxmem(control, build->domain, (memory + MEMORY_SLACK) / KIB) < 0 ||
        (!build->spec->is_pvh &&
         xc_domain_set_memmap_limit(control, build->domain, MAX(memory, build->spec->address_space) / KIB) <
             0))
        return err_sys(e, "set the domain's memory limit");
    if (build->spec->is_pvh && pvh_equip(control, build->domain, build->spec, e) < 0)
        return -1;
    if (build->spec->has_pci_devices &&
        pci_leave_room(control, build->domain, MAX(memory, build->spec->address_space), e) < 0)
        return -1;
    int store_port = xc_evtchn_alloc_unbound(control, build->domain, 0);
    int console_port = xc_evtchn_alloc_unbound(control, build->domain, 0);
    if (store_port < 0 || console_port < 0)
        return err_sys(e, "allocate the domain's event channels");
    build->store_port = (uint32_t)store_port;
    build->console_port = (uint32_t)console_port;
    return 0;
}

static int builder_error(const struct build *build, const char *step, struct err *e)
{
    const xc_error *last = xc_get_last_error(build->control);
    if (last->code == XC_OUT_OF_MEMORY)
        return err_set(e, ENOMEM, "%s of memory is too little to hold this kernel",
                       size_format(build->spec->memory).text);
    if (last->code == XC_ERROR_NONE)
        return err_sys(e, "%s", step);
    return err_set(e, EINVAL, "%s: %s", step, last->message);
}

static int memory_error(const struct build *build, struct err *e)
{
    xc_physinfo_t host = {0};
    if (errno != ENOMEM || xc_physinfo(build->control, &host) < 0)
        return builder_error(build, "allocate the domain's memory", e);
    return err_set(e, ENOMEM, "not enough memory: %s is wanted and the node has %s free",
                   size_format(build->spec->memory).text,
                   size_format((host.free_pages - host.outstanding_pages) * XC_PAGE_SIZE).text);
}

static void image_release(struct xc_dom_image **image)
{
    if (*image)
        xc_dom_release(*image);
}

static int load(struct build *build, struct err *e)
{
    const struct xen_domain_spec *spec = build->spec;
    scoped(kernel_file_close) struct kernel_file kernel = {.fd = -1};
    if (kernel_file_open(&kernel, spec->kernel_path, e) < 0)
        return -1;
    scoped(image_release) struct xc_dom_image *image =
        xc_dom_allocate(build->control, spec->command_line, "");
    if (!image)
        return err_sys(e, "start the domain builder");
    struct pvh_layout layout;
    image->container_type = XC_DOM_PV_CONTAINER;
    if (spec->is_pvh)
        pvh_lay_out(image, spec, &layout);
    image->max_vcpus = spec->vcpus;
    image->xenstore_evtchn = build->store_port;
    image->console_evtchn = build->console_port;
    /* Claiming first makes a start that cannot fit fail at once, and takes nothing from one that can. */
    image->claim_enabled = 1;
    if (xc_dom_kernel_mem(image, kernel.bytes, kernel.size) != 0 ||
        xc_dom_module_mem(image, spec->initrd, spec->initrd_size, NULL) != 0 ||
        xc_dom_boot_xen_init(image, build->control, build->domain) != 0 || xc_dom_parse_image(image) != 0)
        return builder_error(build, "read the kernel", e);
    if (xc_dom_mem_init(image, (unsigned)(spec->memory / MIB)) != 0 || xc_dom_boot_mem_init(image) != 0)
        return memory_error(build, e);
    kernel_file_hide_segments(&kernel);
    char *memory = xc_dom_build_image(image) == 0 ? xc_dom_seg_to_ptr(image, &image->kernel_seg) : NULL;
    if (memory && kernel_file_read_segments(&kernel, memory, image->kernel_seg.pages * XC_PAGE_SIZE, e) < 0)
        return -1;
    if (!memory || xc_dom_boot_image(image) != 0 || xc_dom_gnttab_init(image) != 0)
        return builder_error(build, "load the kernel", e);
    build->store_frame = xc_dom_p2m(image, image->xenstore_pfn);
    return 0;
}

/* Nothing watches the directory yet, so these need no transaction. */
static int publish(struct xen *xen, const struct build *build, struct err *e)
{
    if (store_forget_domain(xen->store, build->domain, e) < 0)
        return -1;
    struct store_writer writer = {.store = xen->store, .directory = LEDGER, .e = e};
    struct uuid_text uuid = uuid_format(&build->spec->uuid);
    char key[40];
    snprintf(key, sizeof key, "%u", build->domain);
    store_put(&writer, key, "%s", uuid.text);
    store_enter(&writer, 0, build->domain, "/local/domain/%u", build->domain);
    store_put(&writer, "name", "hedge-%s", uuid.text);
    store_put(&writer, "memory/target", "%" PRIu64, build->spec->memory / KIB);
    /* It counts a little less than it holds, and would plug more to make up for that. */
    if (build->spec->is_pvh)
        store_put(&writer, "memory/static-max", "%" PRIu64, build->spec->memory / KIB);
    store_put(&writer, "device", "%s", "");
    for (uint32_t cpu = 0; cpu < build->spec->vcpus; cpu++) {
        snprintf(key, sizeof key, "cpu/%u/availability", cpu);
        store_put(&writer, key, "online");
    }
    store_enter(&writer, build->domain, 0, "/local/domain/%u/control", build->domain);
    store_enter(&writer, build->domain, 0, "/local/domain/%u/data", build->domain);
    return writer.result;
}

/* Claiming first makes a restore that cannot fit fail at once. */
static int claim(const struct build *build, struct err *e)
{
    return xc_domain_claim_pages(build->control, build->domain, build->spec->memory / XC_PAGE_SIZE) < 0
               ? memory_error(build, e)
               : 0;
}

static int make_domain(struct xen *xen, const struct xen_domain_spec *spec, bool boots,
                       struct xen_built_domain *built, struct err *e)
{
    struct build build = {.control = control_open(e), .spec = spec};
    if (!build.control)
        return -1;
    bool failed =
        create(&build, e) < 0 || equip(&build, e) < 0 ||
        (spec->node != XEN_ANY_NODE && node_prefer(xen, build.domain, spec->vcpus, spec->node, e) < 0) ||
        (boots ? load(&build, e) : claim(&build, e)) < 0 || publish(xen, &build, e) < 0 ||
        (boots && store_introduce(xen->store, build.domain, build.store_frame, build.store_port, e) < 0);
    xc_interface_close(build.control);
    *built = (struct xen_built_domain){build.domain, build.console_port, build.store_port};
    return failed ? -1 : 0;
}

int xen_build_domain(struct xen *xen, const struct xen_domain_spec *spec, struct xen_built_domain *built,
                     struct err *e)
{
    return make_domain(xen, spec, true, built, e);
}

int xen_prepare_domain(struct xen *xen, const struct xen_domain_spec *spec, struct xen_built_domain *built,
                       struct err *e)
{
    return make_domain(xen, spec, false, built, e);
}
