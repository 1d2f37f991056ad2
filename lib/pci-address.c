#include "lib/pci-address.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define SHAPE "xxxx:xx:xx.x"
#define FIRST_SEGMENT "0000:"

enum { BUS_AT = 5, SLOT_AT = 8, FUNCTION_AT = 11, SLOTS = 32, FUNCTIONS = 8 };

static uint32_t number_at(const char *text)
{
    return (uint32_t)strtoul(text, NULL, 16);
}

int pci_address_parse(const char *text, struct pci_address *address, struct err *e)
{
    char *full = address->text;
    const char *segment = strlen(text) == strlen(SHAPE) - BUS_AT ? FIRST_SEGMENT : "";
    bool fits = snprintf(full, sizeof address->text, "%s%.13s", segment, text) == sizeof SHAPE - 1;
    for (size_t i = 0; fits && full[i]; i++) {
        full[i] = (char)tolower((unsigned char)full[i]);
        fits = SHAPE[i] == 'x' ? isxdigit((unsigned char)full[i]) : full[i] == SHAPE[i];
    }
    if (!fits || number_at(full + SLOT_AT) >= SLOTS || number_at(full + FUNCTION_AT) >= FUNCTIONS)
        return err_set(e, EINVAL, "\"%.40s\" is not a PCI address such as 03:00.0 or 0000:03:00.0", text);
    address->number = number_at(full) << 16 | number_at(full + BUS_AT) << 8 | number_at(full + SLOT_AT) << 3 |
                      number_at(full + FUNCTION_AT);
    return 0;
}
