/* A card with SR-IOV functions is handed out as those. */
#pragma once

#include "lib/pci-address.h"
#include "lib/settings.h"

#define PCI_DEVICES "/sys/bus/pci/devices"

/* Replaces each such card among the GPUs with its functions, but for those that are declared themselves. */
void gpu_split_into_partitions(struct settings *settings, const char *devices);

/* False unless that device is an SR-IOV function. */
bool gpu_find_whole_card(const char *function, struct pci_address *card);
