#pragma once

#include "lib/base.h"

/* As Linux names it: "0000:03:00.1". */
struct pci_address {
    char text[13];
    uint32_t number; /* segment, bus, slot and function, as Xen packs them */
};

/* The segment may be left out, as lspci does, and the digits may be capitals. */
int pci_address_parse(const char *text, struct pci_address *address, struct err *e);
