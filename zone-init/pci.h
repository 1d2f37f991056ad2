#pragma once

#include "lib/base.h"

/* In a child: waits until the zone has that many PCI devices, and loads the drivers that its kernel has for
 * them. */
int pci_take_up(uint32_t count, struct err *e);

/* A driver may find its disks or ports after it has loaded, and says nothing when it has found the last. */
void pci_settle(void);
