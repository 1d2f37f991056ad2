#include <linux/pci_regs.h>

#include "daemon/device/isolation.h"
#include "lib/pci-address.h"
#include "tests/unit/lib-testing.h"

#define assert_group(expected, ...) \
    do { \
        const struct pci_hop path[] = {__VA_ARGS__}; \
        scoped_free char *group = isolation_name_group(path, COUNT_OF(path)); \
        assert_string_equal(group, expected); \
    } while (0)

static struct pci_hop hop(const char *address, unsigned role, bool has_siblings, bool redirects)
{
    return (struct pci_hop){address, {role, has_siblings, redirects}};
}

static void a_group_reaches_up_to_the_first_bridge_that_does_not_redirect(void **state)
{
    (void)state;
    struct pci_hop port = hop("0:00:1c.0", PCI_ROOT_PORT, true, true),
                   top = hop("0:01:00.0", PCI_UPSTREAM_PORT, false, false),
                   card = hop("0:03:00.1", PCI_ENDPOINT, false, false);
    assert_group("0:03:00.1", port, card);
    assert_group("0:03:00", port, hop("0:03:00.1", PCI_ENDPOINT, true, false));
    assert_group("0:03:00.1", port, hop("0:03:00.1", PCI_ENDPOINT, true, true));
    assert_group("0:00:1c.0", hop("0:00:1c.0", PCI_ROOT_PORT, false, false), card);
    assert_group("0:00:1c", hop("0:00:1c.0", PCI_ROOT_PORT, true, false), card);
    assert_group("0:03:00.1", port, top, hop("0:02:01.0", PCI_DOWNSTREAM_PORT, false, true), card);
    assert_group("0:02", port, top, hop("0:02:01.0", PCI_DOWNSTREAM_PORT, false, false), card);
    assert_group("0:01:00.0", port, hop("0:01:00.0", PCI_SHARED_BUS_BRIDGE, false, true), card);
}

static void redirection_counts_only_if_it_is_on(void **state)
{
    (void)state;
    uint8_t config[PCI_CONFIG_SIZE] = {[PCI_STATUS] = PCI_STATUS_CAP_LIST,
                                       [PCI_HEADER_TYPE] = 0x81,
                                       [PCI_CAPABILITY_LIST] = 0x40,
                                       [0x40] = PCI_CAP_ID_PM,
                                       0x40,
                                       [0x50] = PCI_CAP_ID_EXP,
                                       0,
                                       PCI_EXP_TYPE_ROOT_PORT << 4,
                                       [0x100] = PCI_EXT_CAP_ID_ERR,
                                       0,
                                       1,
                                       0x14,
                                       [0x140] = PCI_EXT_CAP_ID_ACS,
                                       0,
                                       1,
                                       0,
                                       0x1f,
                                       0,
                                       0x19};
    assert_int_equal(isolation_read_traits(config).role, PCI_SHARED_BUS_BRIDGE);
    config[0x41] = 0x50; /* it had pointed at itself */
    assert_int_equal(isolation_read_traits(config).role, PCI_ROOT_PORT);
    assert_false(isolation_read_traits(config).redirects);
    config[0x146] |= PCI_ACS_RR;
    assert_true(isolation_read_traits(config).redirects);
    memset(config, 0xff, sizeof config);
    assert_false(isolation_read_traits(config).redirects);
}

static void an_address_is_read_as_people_write_it(void **state)
{
    (void)state;
    struct pci_address address;
    struct err e;
    assert_int_equal(pci_address_parse("0A:1F.7", &address, &e), 0);
    assert_string_equal(address.text, "0000:0a:1f.7");
    assert_int_equal(pci_address_parse("0002:03:04.5", &address, &e), 0);
    assert_int_equal(address.number, 0x20325);
    const char *wrong[] = {"",        "3:00.0",        "00:20.0", "00:00.8",
                           "00:0g.0", "0000:00:00.00", "../00.0", "10000:00:00.0"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(pci_address_parse(wrong[i], &address, &e), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_group_reaches_up_to_the_first_bridge_that_does_not_redirect),
        cmocka_unit_test(redirection_counts_only_if_it_is_on),
        cmocka_unit_test(an_address_is_read_as_people_write_it),
    };
    return cmocka_run_group_tests_name("zoned-isolation", tests, NULL, NULL);
}
