#include "lib/text.h"
#include "tools/zonectl/json.h"
#include "tools/zonectl/table.h"
#include "tools/zonectl/verb.h"

static bool json;

static const struct option_spec options[] = {FORMAT_OPTIONS(&json), {0}};

static const char *kind_of(const Hedge__V1__Device *device)
{
    static const char *const classes[] = {
        [0x01] = "storage",       [0x02] = "network", [0x03] = "display",  [0x04] = "multimedia",
        [0x07] = "communication", [0x0c] = "bus",     [0x0d] = "wireless", [0x12] = "accelerator"};
    uint32_t class = device->class_code >> 16;
    return (class < COUNT_OF(classes) ? classes[class] : NULL) ?: "other";
}

static const char *find_companion(const Hedge__V1__DeviceList *list, const Hedge__V1__Device *device)
{
    for (size_t i = 0; i < list->n_devices; i++)
        if (list->devices[i] != device && text_equal(list->devices[i]->group, device->group))
            return list->devices[i]->address;
    return NULL;
}

static void print_as_table(const Hedge__V1__DeviceList *list)
{
    static const char *const headings[] = {"ADDRESS", "KIND", "ID", "DRIVER", "ZONE", "NOTE", NULL};
    scoped(table_free) struct table table = table_make(headings);
    for (size_t i = 0; i < list->n_devices; i++) {
        const Hedge__V1__Device *device = list->devices[i];
        const char *companion = *device->obstacle ? NULL : find_companion(list, device);
        table_add(&table, "%s", device->address);
        table_add(&table, "%s", kind_of(device));
        table_add(&table, "%04x:%04x", device->vendor, device->product);
        table_add(&table, "%s", device->driver);
        table_add(&table, "%s", device->zone);
        table_add(&table, "%s%s", companion ? "only with " : "", companion ?: device->obstacle);
    }
    table_print(&table);
}

static int list_devices(char **operands, struct err *e)
{
    (void)operands;
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    scoped_message Hedge__V1__DeviceList *list = api_call(ZONES, "Devices", &empty, e);
    if (!list)
        return -1;
    if (json) {
        json_t *devices = json_array();
        for (size_t i = 0; i < list->n_devices; i++)
            json_array_append_new(devices, message_json(list->devices[i]));
        print_json(devices);
    } else {
        print_as_table(list);
    }
    if (*list->obstacle)
        complain("no zone can have any of them: %s", list->obstacle);
    return 0;
}

const struct verb device_ls_verb = {
    .name = "device ls",
    .aliases = {"device list"},
    .summary = "List the node's PCI devices, and which of them a zone can have",
    .syntax = {.options = options},
    .run = list_devices,
};
