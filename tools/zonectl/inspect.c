#include "tools/zonectl/json.h"
#include "tools/zonectl/verb.h"

static json_t *zones;

static int add_zone(char *target, struct err *e)
{
    scoped_message Hedge__V1__Zone *zone = api_get_zone(target, e);
    return zone ? json_array_append_new(zones, message_json(zone)) : -1;
}

static int inspect(char **operands, struct err *e)
{
    zones = json_array();
    int code = for_each_operand(operands, add_zone, e);
    print_json(zones);
    return code;
}

const struct verb inspect_verb = {
    .name = "inspect",
    .summary = "Show all that is known about zones, as a JSON array",
    .syntax = {.docker_only = "-f --format -s --size --type",
               .operands = "NAME...",
               .least = 1,
               .most = ANY_NUMBER},
    .run = inspect,
};
