/* The ACPI tables of a PVH domain. They only list its CPUs, and say that it has none of a PC's devices. */
#pragma once

#include "lib/base.h"

enum { ACPI_SIZE = 4096, ACPI_CPUS_MAX = 128 };
#define ACPI_ADDRESS UINT64_C(0xfc000000)

/* Fills the page that the domain sees at ACPI_ADDRESS, which starts with the root pointer. */
void acpi_describe(uint8_t page[ACPI_SIZE], uint32_t cpus);
