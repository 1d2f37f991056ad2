#include "tools/xen/pvh.h"

#include <xen/hvm/params.h>

#include "lib/units.h"

#define HIGH_MEMORY (4 * GIB)
#define SPECIAL_PAGES_SIZE ((uint64_t)X86_HVM_NR_SPECIAL_PAGES * XC_PAGE_SIZE)
#define SPECIAL_PAGES ((uint64_t)X86_HVM_END_SPECIAL_REGION * XC_PAGE_SIZE - SPECIAL_PAGES_SIZE)

int xen_check_pvh(struct xen *xen, struct err *e)
{
    xc_physinfo_t info = {0};
    if (xc_physinfo(xen->control, &info) < 0)
        return err_sys(e, "ask Xen about the CPU");
    if (!(info.capabilities & XEN_SYSCTL_PHYSCAP_hvm))
        return err_set(e, ENOTSUP, "PVH needs hardware virtualisation (VMX or SVM), which Xen has not found");
    /* Shadow paging would do, but it is slow, and much more of Xen for a zone to attack. */
    return info.capabilities & XEN_SYSCTL_PHYSCAP_hap
               ? 0
               : err_set(e, ENOTSUP, "PVH needs nested paging (EPT or NPT), which Xen has not found");
}

uint64_t xen_paging_memory(struct xen *xen, uint32_t domain)
{
    uint64_t size = 0;
    return xc_get_paging_mempool_size(xen->control, domain, &size) < 0 ? 0 : size;
}

/* Twice what it takes to map each page by itself. */
uint64_t pvh_paging_for(uint64_t memory)
{
    return roundup(MIB + memory / 256, XC_PAGE_SIZE);
}

int pvh_grow_paging(xc_interface *control, uint32_t domain, uint64_t size, struct err *e)
{
    uint64_t before = 0;
    return xc_get_paging_mempool_size(control, domain, &before) < 0 ||
                   (before < size && xc_set_paging_mempool_size(control, domain, size) < 0)
               ? err_sys(e, "set %s aside for the domain's page tables", size_format(size).text)
               : 0;
}

int pvh_equip(xc_interface *control, uint32_t domain, const struct xen_domain_spec *spec, struct err *e)
{
    if (xc_hvm_param_set(control, domain, HVM_PARAM_TIMER_MODE, HVMPTM_no_delay_for_missed_ticks) < 0)
        return err_sys(e, "set the domain's timers up");
    return pvh_grow_paging(control, domain, MAX(pvh_paging_for(spec->memory), spec->paging_memory), e);
}

static void add_range(struct xc_dom_image *image, uint64_t start, uint64_t end, uint32_t type)
{
    if (start < end)
        image->e820[image->e820_entries++] = (struct e820entry){start, end - start, type};
}

void pvh_lay_out(struct xc_dom_image *image, const struct xen_domain_spec *spec, struct pvh_layout *layout)
{
    uint64_t memory = spec->memory / MIB * MIB, low = MIN(memory, ACPI_ADDRESS);
    image->container_type = XC_DOM_HVM_CONTAINER;
    image->target_pages = memory / XC_PAGE_SIZE;
    image->lowmem_end = low;
    image->highmem_end = memory > low ? HIGH_MEMORY + memory - low : 0;
    image->mmio_start = ACPI_ADDRESS, image->mmio_size = HIGH_MEMORY - ACPI_ADDRESS;

    acpi_describe(layout->acpi, spec->vcpus);
    image->acpi_modules[0] = (struct xc_hvm_firmware_module){layout->acpi, ACPI_SIZE, ACPI_ADDRESS};
    image->e820 = layout->map;
    add_range(image, 0, low, E820_RAM);
    /* Linux's balloon takes this for room to grow into. */
    add_range(image, low, MIN(spec->address_space, ACPI_ADDRESS), E820_UNUSABLE);
    add_range(image, ACPI_ADDRESS, ACPI_ADDRESS + ACPI_SIZE, E820_ACPI);
    add_range(image, SPECIAL_PAGES, SPECIAL_PAGES + SPECIAL_PAGES_SIZE, E820_RESERVED);
    add_range(image, HIGH_MEMORY, image->highmem_end, E820_RAM);
}
