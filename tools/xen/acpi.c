#include "tools/xen/acpi.h"

#include <string.h>

/* Where each table lies in the page. */
enum { XSDT = 64, DSDT = 128, FADT = 192, MADT = 512 };

enum {
    HEADER_SIZE = 36,
    FADT_SIZE = 268,
    FADT_BOOT_FLAGS = 109,
    FADT_FLAGS = 112,
    FADT_DSDT = 140,
    NO_VGA = 1 << 2,
    NO_CMOS_CLOCK = 1 << 5,
    HARDWARE_REDUCED = 1 << 20,
    MADT_CPUS = 44,
    CPU_SIZE = 8,
};
#define LOCAL_APIC_ADDRESS 0xfee00000
#define MAKER "Hedge "

_Static_assert(MADT + MADT_CPUS + ACPI_CPUS_MAX * CPU_SIZE <= ACPI_SIZE, "all fits one page");

static void put_number(uint8_t *at, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        at[i] = (uint8_t)(value >> 8 * i);
}

static void put_text(uint8_t *at, const char *text)
{
    while (*text)
        *at++ = (uint8_t)*text++;
}

static void put_checksum(uint8_t *table, size_t size, size_t at)
{
    uint8_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += table[i];
    table[at] = (uint8_t)-sum;
}

static void seal(uint8_t *table, const char *signature, uint8_t revision, size_t size)
{
    put_text(table, signature);
    put_number(table + 4, size, 4);
    table[8] = revision;
    put_text(table + 10, MAKER);
    put_checksum(table, size, 9);
}

static void put_root_pointer(uint8_t *page)
{
    put_text(page, "RSD PTR ");
    put_text(page + 9, MAKER);
    page[15] = 2;
    put_number(page + 20, HEADER_SIZE, 4);
    put_number(page + 24, ACPI_ADDRESS + XSDT, 8);
    put_checksum(page, 20, 8);
    put_checksum(page, HEADER_SIZE, 32);
}

void acpi_describe(uint8_t page[ACPI_SIZE], uint32_t cpus)
{
    memset(page, 0, ACPI_SIZE);
    put_root_pointer(page);
    put_number(page + XSDT + HEADER_SIZE, ACPI_ADDRESS + FADT, 8);
    put_number(page + XSDT + HEADER_SIZE + 8, ACPI_ADDRESS + MADT, 8);
    seal(page + XSDT, "XSDT", 1, HEADER_SIZE + 16);
    seal(page + DSDT, "DSDT", 2, HEADER_SIZE);

    put_number(page + FADT + FADT_BOOT_FLAGS, NO_VGA | NO_CMOS_CLOCK, 2);
    put_number(page + FADT + FADT_FLAGS, HARDWARE_REDUCED, 4);
    put_number(page + FADT + FADT_DSDT, ACPI_ADDRESS + DSDT, 8);
    seal(page + FADT, "FACP", 5, FADT_SIZE);

    size_t size = MADT_CPUS;
    put_number(page + MADT + HEADER_SIZE, LOCAL_APIC_ADDRESS, 4);
    /* Linux takes the third byte for the vCPU's number. Xen gives each an APIC of twice that. */
    for (uint32_t cpu = 0; cpu < MIN(cpus, ACPI_CPUS_MAX); cpu++, size += CPU_SIZE)
        memcpy(page + MADT + size, (uint8_t[CPU_SIZE]){0, CPU_SIZE, (uint8_t)cpu, (uint8_t)(2 * cpu), 1},
               CPU_SIZE);
    seal(page + MADT, "APIC", 2, size);
}
