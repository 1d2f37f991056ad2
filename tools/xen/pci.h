/* Giving PCI devices to PV domains, through the root zone's pciback. */
#pragma once

#include "lib/pci-address.h"
#include "tools/xen/xen.h"

#define PCI_BUS "/sys/bus/pci"
#define PCI_BACK_END "pciback"

/* Fails with the reason if no domain can have a device on this machine. */
int xen_check_passthrough(struct xen *xen, struct err *e);

/* Slow. Takes each from its driver, resets it, and gives it to a domain that was built with `has_pci_devices`
 * and has not run. When that domain goes, Xen cuts the device off from all memory, and pciback keeps it. */
int xen_attach_pci_devices(struct xen *xen, uint32_t domain, const struct pci_address *devices, size_t count,
                           struct err *e);
