/* What a PVH domain needs beyond a PV one. */
#pragma once

#include "tools/xen/acpi.h"
#include "tools/xen/internal.h"

#include <xenguest.h>

int pvh_equip(xc_interface *control, uint32_t domain, const struct xen_domain_spec *spec, struct err *e);

/* Xen takes a domain's nested page tables from a pool, which has to keep up with its memory. */
uint64_t pvh_paging_for(uint64_t memory);
int pvh_grow_paging(xc_interface *control, uint32_t domain, uint64_t size, struct err *e);

/* The builder points into it. */
struct pvh_layout {
    struct e820entry map[5];
    uint8_t acpi[ACPI_SIZE];
};
void pvh_lay_out(struct xc_dom_image *image, const struct xen_domain_spec *spec, struct pvh_layout *layout);
