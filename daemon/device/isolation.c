#include "daemon/device/isolation.h"

#include <linux/pci_regs.h>
#include <string.h>

/* A device writes these lists, so they may go round in circles. */
enum { CAPABILITIES_MAX = 512, HEADER_KIND = 0x7f };

static uint32_t word_at(const uint8_t *config, size_t offset)
{
    uint32_t word;
    memcpy(&word, config + (offset & (PCI_CONFIG_SIZE - sizeof word)), sizeof word);
    return word;
}

/* -1 if it is no PCI Express function. */
static int express_type(const uint8_t *config)
{
    size_t at = config[PCI_STATUS] & PCI_STATUS_CAP_LIST ? config[PCI_CAPABILITY_LIST] : 0;
    for (int seen = 0; at && seen < CAPABILITIES_MAX; seen++) {
        uint32_t header = word_at(config, at);
        if ((uint8_t)header == PCI_CAP_ID_EXP)
            return (int)((header >> 16 & PCI_EXP_FLAGS_TYPE) >> 4);
        at = (uint8_t)(header >> 8);
    }
    return -1;
}

/* What it does not offer, it has no need of. */
static bool has_redirection_on(const uint8_t *config)
{
    size_t at = PCI_CFG_SPACE_SIZE;
    for (int seen = 0; at && seen < CAPABILITIES_MAX; seen++) {
        uint32_t header = word_at(config, at), flags = word_at(config, at + PCI_ACS_CAP);
        uint32_t needed = flags & (PCI_ACS_SV | PCI_ACS_RR | PCI_ACS_CR | PCI_ACS_UF);
        if (PCI_EXT_CAP_ID(header) == PCI_EXT_CAP_ID_ACS)
            return (flags >> 16 & needed) == needed;
        at = PCI_EXT_CAP_NEXT(header);
    }
    return false;
}

struct pci_traits isolation_read_traits(const uint8_t config[PCI_CONFIG_SIZE])
{
    int type = express_type(config);
    struct pci_traits traits = {PCI_SHARED_BUS_BRIDGE, .redirects = type >= 0 && has_redirection_on(config)};
    if ((config[PCI_HEADER_TYPE] & HEADER_KIND) == PCI_HEADER_TYPE_NORMAL)
        traits.role = PCI_ENDPOINT;
    else if (type == PCI_EXP_TYPE_ROOT_PORT)
        traits.role = PCI_ROOT_PORT;
    else if (type == PCI_EXP_TYPE_UPSTREAM)
        traits.role = PCI_UPSTREAM_PORT;
    else if (type == PCI_EXP_TYPE_DOWNSTREAM)
        traits.role = PCI_DOWNSTREAM_PORT;
    return traits;
}

static char *cut_at_last(const char *address, char mark)
{
    return xstrndup(address, (size_t)(strrchr(address, mark) - address));
}

char *isolation_name_group(const struct pci_hop *path, size_t length)
{
    for (const struct pci_hop *hop = path; hop < path + length; hop++) {
        struct pci_traits traits = hop->traits;
        if (traits.redirects && traits.role != PCI_SHARED_BUS_BRIDGE)
            continue;
        if (traits.role == PCI_DOWNSTREAM_PORT)
            return cut_at_last(hop->address, ':');
        if (traits.has_siblings)
            return cut_at_last(hop->address, '.');
        if (traits.role != PCI_UPSTREAM_PORT)
            return xstrdup(hop->address);
    }
    return xstrdup(path[length - 1].address);
}
