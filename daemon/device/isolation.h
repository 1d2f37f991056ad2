/* Which PCI devices can reach each other, or pass for each other, without the IOMMU's knowing. */
#pragma once

#include "lib/base.h"

enum { PCI_CONFIG_SIZE = 4096 };

/* What a function's configuration space says of that. */
struct pci_traits {
    enum { PCI_ENDPOINT, PCI_SHARED_BUS_BRIDGE, PCI_ROOT_PORT, PCI_UPSTREAM_PORT, PCI_DOWNSTREAM_PORT } role;
    bool has_siblings; /* in its slot */
    bool redirects;    /* by ACS, it sends all requests up to the IOMMU */
};
struct pci_traits isolation_read_traits(const uint8_t config[PCI_CONFIG_SIZE]);

struct pci_hop {
    const char *address;
    struct pci_traits traits;
};

/* Takes the bridges from the root down, and last the device. Those with the same result cannot be separated.
 * The caller frees it. */
char *isolation_name_group(const struct pci_hop *path, size_t length);
