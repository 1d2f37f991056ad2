#include "lib/text.h"
#include "lib/units.h"
#include "tools/zonectl/json.h"
#include "tools/zonectl/table.h"
#include "tools/zonectl/verb.h"

#define CLEAR_SCREEN "\033[H\033[J"

enum { SAMPLE_SECONDS = 1 };

static struct {
    bool once, json;
} given;

static const struct option_spec options[] = {
    FLAG_OPTION(0, "no-stream", &given.once, "print once, even on a terminal"),
    FORMAT_OPTIONS(&given.json),
    {0},
};

struct samples {
    Hedge__V1__UsageList *before, *after;
    const char *only_id; /* or NULL */
};

static const Hedge__V1__ZoneUsage *find_zone(const Hedge__V1__UsageList *list, const char *id)
{
    for (size_t i = 0; i < list->n_zones; i++)
        if (text_equal(list->zones[i]->id, id))
            return list->zones[i];
    return NULL;
}

/* In tenths of a percent of one CPU; negative for a zone that has only just started. */
static int64_t cpu_share(const struct samples *samples, const Hedge__V1__ZoneUsage *zone)
{
    const Hedge__V1__ZoneUsage *earlier = find_zone(samples->before, zone->id);
    if (!earlier || earlier->cpu_ns > zone->cpu_ns || samples->after->time <= samples->before->time)
        return -1;
    return (int64_t)((zone->cpu_ns - earlier->cpu_ns) * 1000 /
                     (samples->after->time - samples->before->time));
}

static bool is_shown(const struct samples *samples, const Hedge__V1__ZoneUsage *zone)
{
    return !samples->only_id || text_equal(samples->only_id, zone->id);
}

static void add_reported(struct table *table, uint64_t memory, uint64_t cpu_ns, uint64_t processes)
{
    table_add(table, "%s", size_format(memory).text);
    table_add(table, "%.2f s", (double)cpu_ns / (double)NS_PER_S);
    table_add(table, "%ju", (uintmax_t)processes);
}

static void add_traffic(struct table *table, const Hedge__V1__MeasuredTraffic *traffic)
{
    table_add(table, "%s", traffic ? size_format(traffic->sent_bytes).text : "-");
    table_add(table, "%s", traffic ? size_format(traffic->received_bytes).text : "-");
    if (traffic)
        table_add(table, "%ju", (uintmax_t)traffic->denied_packets);
    else
        table_add(table, "-");
}

static void add_zone(struct table *table, const struct samples *samples, const Hedge__V1__ZoneUsage *zone)
{
    int64_t share = cpu_share(samples, zone);
    uint64_t cpu_ns = 0, processes = 0;
    for (size_t i = 0; i < zone->n_reported_containers; i++) {
        cpu_ns += zone->reported_containers[i]->cpu_ns;
        processes += zone->reported_containers[i]->processes;
    }
    table_add(table, "%s", zone->name);
    if (share < 0)
        table_add(table, "-");
    else
        table_add(table, "%.1f%%", (double)share / 10);
    table_add(table, "%u", zone->vcpus);
    table_add(table, "%s", size_format(zone->memory_bytes).text);
    add_traffic(table, zone->traffic);
    add_reported(table, zone->reported_memory_used, cpu_ns, processes);
}

static void add_container(struct table *table, const char *zone_name,
                          const Hedge__V1__ContainerUsage *container)
{
    table_add(table, "%s/%s", zone_name, container->name);
    for (int measured_columns = 6; measured_columns > 0; measured_columns--)
        table_add(table, "-");
    add_reported(table, container->memory_bytes, container->cpu_ns, container->processes);
}

static void show_table(const struct samples *samples, const char *prelude)
{
    scoped(table_free) struct table table =
        table_make((const char *[]){"NAME", "CPU %", "VCPUS", "MEMORY", "SENT", "RECEIVED", "DENIED",
                                    "REPORTED USE", "REPORTED CPU TIME", "REPORTED PIDS", NULL});
    for (size_t i = 0; i < samples->after->n_zones; i++) {
        const Hedge__V1__ZoneUsage *zone = samples->after->zones[i];
        if (!is_shown(samples, zone))
            continue;
        add_zone(&table, samples, zone);
        bool detailed = samples->only_id || zone->n_reported_containers > 1;
        for (size_t c = 0; detailed && c < zone->n_reported_containers; c++)
            add_container(&table, zone->name, zone->reported_containers[c]);
    }
    scoped_free char *text = table_render(&table);
    say("%s%s", prelude, text);
}

static void show_json(const struct samples *samples)
{
    json_t *zones = json_array();
    for (size_t i = 0; i < samples->after->n_zones; i++) {
        const Hedge__V1__ZoneUsage *zone = samples->after->zones[i];
        if (!is_shown(samples, zone))
            continue;
        json_t *usage = message_json(zone);
        int64_t share = cpu_share(samples, zone);
        json_object_set_new(usage, "cpu_percent", share < 0 ? json_null() : json_real((double)share / 10));
        json_array_append_new(zones, usage);
    }
    print_json(zones);
}

static int take_sample(struct samples *samples, const char *name, struct err *e)
{
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    message_free(samples->before);
    samples->before = samples->after;
    if (!(samples->after = api_call(ZONES, "Usage", &empty, e)))
        return -1;
    if (samples->only_id && !find_zone(samples->after, samples->only_id))
        return err_set(e, EBUSY, "%s is not running", name);
    return 0;
}

static void samples_free(struct samples *samples)
{
    message_free(samples->before);
    message_free(samples->after);
}

static int top(char **operands, struct err *e)
{
    scoped_message Hedge__V1__Zone *zone = NULL;
    if (operands[0] && !(zone = api_get_zone(operands[0], e)))
        return -1;
    scoped(samples_free) struct samples samples = {.only_id = zone ? zone->id : NULL};
    if (take_sample(&samples, operands[0], e) < 0)
        return -1;
    bool refresh = !given.once && !given.json && isatty(STDOUT_FILENO);
    do {
        sleep(SAMPLE_SECONDS);
        if (take_sample(&samples, operands[0], e) < 0)
            return -1;
        if (given.json)
            show_json(&samples);
        else
            show_table(&samples, refresh ? CLEAR_SCREEN : "");
    } while (refresh);
    return 0;
}

const struct verb top_verb = {
    .name = "top",
    .summary = "Show the CPU, memory and network that zones use",
    .details =
        "Xen measures CPU % (100 is one CPU) and MEMORY, and the node the bytes SENT and RECEIVED and the\n"
        "packets DENIED. What is REPORTED is the zone's own word, as of its last heartbeat.",
    .syntax = {.options = options, .operands = "[NAME]", .most = 1},
    .run = top,
};
