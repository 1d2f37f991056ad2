#include "lib/units.h"
#include "tools/zonectl/json.h"
#include "tools/zonectl/table.h"
#include "tools/zonectl/verb.h"

static bool json;

static const struct option_spec options[] = {FORMAT_OPTIONS(&json), {0}};

static void print_as_json(const Hedge__V1__PoolList *list)
{
    json_t *pools = json_array();
    for (size_t i = 0; i < list->n_pools; i++)
        json_array_append_new(pools, message_json(list->pools[i]));
    print_json(pools);
}

static void print_as_table(const Hedge__V1__PoolList *list)
{
    static const char *const headings[] = {"KERNEL",      "READY", "MEMORY", "WARM STARTS",
                                           "COLD STARTS", "NOTE",  NULL};
    scoped(table_free) struct table table = table_make(headings);
    for (size_t i = 0; i < list->n_pools; i++) {
        const Hedge__V1__Pool *pool = list->pools[i];
        table_add(&table, "%s", pool->kernel);
        table_add(&table, "%u/%u", pool->ready, pool->wanted);
        table_add(&table, "%s", size_format(pool->memory_bytes).text);
        table_add(&table, "%ju", (uintmax_t)pool->warm_starts);
        table_add(&table, "%ju", (uintmax_t)pool->cold_starts);
        table_add(&table, "%s", pool->booting ? "filling" : pool->problem);
    }
    table_print(&table);
}

static int pool(char **operands, struct err *e)
{
    (void)operands;
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    scoped_message Hedge__V1__PoolList *list = api_call(ZONES, "Pools", &empty, e);
    if (!list)
        return -1;
    if (json)
        print_as_json(list);
    else if (list->n_pools)
        print_as_table(list);
    else
        say_line("The pool is off: pool.most is 0 in hedge.yaml");
    return 0;
}

const struct verb pool_verb = {
    .name = "pool",
    .summary = "Show the zones that are kept booted for quick starts",
    .syntax = {.options = options},
    .run = pool,
};
