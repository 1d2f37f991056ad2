#pragma once

#include "lib/base.h"

/* In a child: waits until the zone has that many PCI devices, and loads the drivers that its kernel has for
 * them. */
int pci_take_up(uint32_t count, struct err *e);
