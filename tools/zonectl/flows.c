#include <inttypes.h>

#include "lib/text.h"
#include "lib/units.h"
#include "tools/zonectl/format.h"
#include "tools/zonectl/json.h"
#include "tools/zonectl/table.h"
#include "tools/zonectl/verb.h"

static struct {
    bool follow, json;
} given;

static const struct option_spec options[] = {
    FLAG_OPTION('f', "follow", &given.follow, "go on, with a line when a flow opens, ends or is denied"),
    FORMAT_OPTIONS(&given.json),
    {0},
};

static const char *const headings[] = {"OPENED", "ZONE",     "PROTOCOL", "FROM", "TO", "HOST",
                                       "SENT",   "RECEIVED", "VERDICT",  "RULE", NULL};

static void add_end(struct table *table, const char *address, uint32_t port)
{
    if (!port)
        table_add(table, "%s", *address ? address : "-");
    else if (strchr(address, ':'))
        table_add(table, "[%s]:%u", address, port);
    else
        table_add(table, "%s:%u", address, port);
}

static void add_flow(struct table *table, const Hedge__V1__Flow *flow)
{
    table_add(table, "%.19sZ", format_time(flow->opened_at).text);
    table_add(table, "%s", *flow->pod ? flow->pod : flow->zone_name);
    table_add(table, "%s", *flow->protocol ? flow->protocol : "-");
    if (flow->direction == HEDGE__V1__FLOW__DIRECTION__EGRESS)
        add_end(table, flow->zone_address, flow->zone_port);
    add_end(table, flow->peer_address, flow->peer_port);
    if (flow->direction != HEDGE__V1__FLOW__DIRECTION__EGRESS)
        add_end(table, flow->zone_address, flow->zone_port);
    table_add(table, "%s", *flow->host ? flow->host : "-");
    table_add(table, "%s", size_format(flow->sent_bytes).text);
    table_add(table, "%s", size_format(flow->received_bytes).text);
    table_add(table, "%s",
              flow->verdict == HEDGE__V1__FLOW__VERDICT__DENIED ? "denied"
              : flow->open                                      ? "open"
                                                                : "allowed");
    table_add(table, "%s", flow->rule);
}

static void show(const Hedge__V1__FlowBatch *batch, bool with_headings)
{
    scoped(table_free) struct table table = table_make(headings);
    for (size_t i = 0; i < batch->n_flows; i++)
        if (given.json)
            print_json_line(message_json(batch->flows[i]));
        else
            add_flow(&table, batch->flows[i]);
    scoped_free char *text = table_render(&table);
    if (!given.json)
        say("%s", with_headings ? text : strchr(text, '\n') + 1);
    for (size_t i = 0; i < batch->n_lost; i++)
        complain("%" PRIu64 " records of zone %s were lost", batch->lost[i]->count,
                 batch->lost[i]->zone_name);
}

static int by_opening(const void *a, const void *b)
{
    uint64_t first = (*(Hedge__V1__Flow *const *)a)->opened_at,
             second = (*(Hedge__V1__Flow *const *)b)->opened_at;
    return (first > second) - (first < second);
}

static int show_remembered(char *zone, struct err *e)
{
    scoped_message Hedge__V1__FlowBatch *all = api_list_flows(zone, e);
    if (!all)
        return -1;
    if (all->n_flows)
        qsort(all->flows, all->n_flows, sizeof(void *), by_opening);
    show(all, true);
    return 0;
}

static int flows(char **operands, struct err *e)
{
    Hedge__V1__FlowsRequest request = HEDGE__V1__FLOWS_REQUEST__INIT;
    request.zone = operands[0] ?: "";
    request.follow = true;
    if (!given.follow)
        return show_remembered(request.zone, e);
    scoped_stream struct rpc_stream *stream = api_open(ZONES, "Flows", &request, false, e);
    for (bool is_first = true; stream; is_first = false) {
        scoped_message Hedge__V1__FlowBatch *batch = NULL;
        int received = rpc_stream_receive(stream, &batch, e);
        if (received <= 0)
            return received;
        /* Only now, so that no flow falls between the two. */
        if (is_first && show_remembered(request.zone, e) < 0)
            return -1;
        show(batch, false);
    }
    return -1;
}

const struct verb flows_verb = {
    .name = "flows",
    .summary = "Show zones' connections, and what allowed or denied them",
    .details = "They are seen from outside the zones. JSON has one flow on each line.",
    .syntax = {.options = options, .operands = "[ZONE]", .most = 1},
    .run = flows,
};
