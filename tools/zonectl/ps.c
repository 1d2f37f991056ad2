#include "lib/units.h"
#include "tools/zonectl/format.h"
#include "tools/zonectl/json.h"
#include "tools/zonectl/table.h"
#include "tools/zonectl/verb.h"

enum { SHORT_ID_LENGTH = 8, COMMAND_WIDTH = 20 };

static struct {
    bool all, quiet, whole, json;
} given;

static const struct option_spec options[] = {
    FLAG_OPTION('a', "all", &given.all, "include what has exited"),
    FLAG_OPTION('q', "quiet", &given.quiet, "print only ids"),
    FLAG_OPTION(0, "no-trunc", &given.whole, "do not shorten ids and commands"),
    FORMAT_OPTIONS(&given.json),
    {0},
};

static bool is_listed(const Hedge__V1__Container *container)
{
    return given.all || container->state != HEDGE__V1__CONTAINER__STATE__EXITED;
}

static bool is_listed_empty(const Hedge__V1__Zone *zone)
{
    return zone->n_containers == 0 && (given.all || zone->state != HEDGE__V1__ZONE__STATE__STOPPED);
}

static void list_zone(struct table *table, const Hedge__V1__Zone *zone, uint64_t now)
{
    int id_length = given.whole ? INT_MAX : SHORT_ID_LENGTH;
    if (given.quiet) {
        say_line("%.*s", id_length, zone->id);
        return;
    }
    table_add(table, "%.*s", id_length, zone->id);
    table_add(table, "-");
    table_add(table, "-");
    table_add(table, "%s ago", format_age(zone->created_at, now).text);
    table_add(table, "No containers%s", zone->state == HEDGE__V1__ZONE__STATE__STOPPED ? " (stopped)" : "");
    table_add(table, "%s", zone->name);
}

static void list_container(struct table *table, const Hedge__V1__Zone *zone, size_t index, uint64_t now)
{
    const Hedge__V1__Container *container = zone->containers[index];
    int id_length = given.whole ? INT_MAX : SHORT_ID_LENGTH;
    scoped_free char *suffix = index ? xasprintf("/%s", container->name) : xstrdup("");
    if (given.quiet) {
        say_line("%.*s%s", id_length, zone->id, suffix);
        return;
    }
    scoped_free char *command = format_command(container->process, given.whole ? SIZE_MAX : COMMAND_WIDTH);
    table_add(table, "%.*s", id_length, zone->id);
    table_add(table, "%s", container->image);
    table_add(table, "%s", command);
    table_add(table, "%s ago", format_age(container->created_at, now).text);
    table_add(table, "%s", format_status(zone, container, now).text);
    table_add(table, "%s%s", zone->name, suffix);
}

static void list_as_text(const Hedge__V1__ZoneList *list)
{
    scoped(table_free) struct table table =
        table_make((const char *[]){"ZONE ID", "IMAGE", "COMMAND", "CREATED", "STATUS", "NAME", NULL});
    uint64_t now = realtime_ns();
    for (size_t z = list->n_zones; z-- > 0;) {
        if (is_listed_empty(list->zones[z]))
            list_zone(&table, list->zones[z], now);
        for (size_t c = 0; c < list->zones[z]->n_containers; c++)
            if (is_listed(list->zones[z]->containers[c]))
                list_container(&table, list->zones[z], c, now);
    }
    if (!given.quiet)
        table_print(&table);
}

static void list_as_json(const Hedge__V1__ZoneList *list)
{
    json_t *zones = json_array();
    for (size_t z = list->n_zones; z-- > 0;) {
        bool listed = is_listed_empty(list->zones[z]);
        for (size_t c = 0; c < list->zones[z]->n_containers; c++)
            listed |= is_listed(list->zones[z]->containers[c]);
        if (listed)
            json_array_append_new(zones, message_json(list->zones[z]));
    }
    print_json(zones);
}

static int ps(char **operands, struct err *e)
{
    (void)operands;
    if (given.quiet && given.json)
        return err_set(e, EINVAL, "-q and -o json exclude each other");
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    scoped_message Hedge__V1__ZoneList *list = api_call(ZONES, "List", &empty, e);
    if (!list)
        return -1;
    (given.json ? list_as_json : list_as_text)(list);
    return 0;
}

const struct verb ps_verb = {
    .name = "ps",
    .summary = "List containers, newest zone first",
    .details = "A zone's first container goes by the zone's name, and the others by ZONE/CONTAINER.",
    .syntax = {.options = options, .docker_only = "-f --filter -n --last -l --latest -s --size"},
    .run = ps,
};
