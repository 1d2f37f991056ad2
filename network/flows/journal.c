#include "network/flows/journal.h"

#include <stdio.h>

#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"
#include "network/filter/describe.h"
#include "network/filter/maps.h"
#include "network/filter/policy.h"

enum { REPEATS_SOUGHT = 16, TABLE_BATCH = 256 };
#define REPEAT_WITHIN_NS (60 * NS_PER_S)
#define REREAD_AFTER_NS (NS_PER_S / 20)

struct label {
    uint32_t id;
    char *text;
};

static int by_id(const void *a, const void *b)
{
    uint32_t first = ((const struct label *)a)->id, second = ((const struct label *)b)->id;
    return (first > second) - (first < second);
}

static const struct label *find_label(const struct journal *journal, size_t among, uint32_t id)
{
    return among ? bsearch(&(struct label){.id = id}, journal->labels, among, sizeof(struct label), by_id)
                 : NULL;
}

static void forget_labels(struct journal *journal)
{
    while (journal->label_count)
        free(journal->labels[--journal->label_count].text);
    free(pointer_take(journal->labels));
}

void journal_read_rules(struct journal *journal)
{
    struct err ignored; /* the zone has gone */
    Hedge__Net__Filter *filter =
        filter_record_read(journal->settings, uuid_format(&journal->uuid).text, &ignored);
    journal->labels_read_ns = monotonic_ns();
    scoped(policy_free) struct policy policy = {0};
    if (!filter)
        return;
    message_free(journal->filter);
    journal->filter = filter;
    /* Each dial is judged by the configuration that zone-net has then. */
    if (journal_is_of_dials(journal)) {
        message_free(filter->node);
        filter->node = describe_node(journal->settings);
    }
    if (policy_read(filter, &policy, &ignored) < 0)
        return;
    journal->has_names |= (policy.summary & SUMMARY_NAMES) != 0;
    if (journal->label_count + policy.count > LABELS_MAX)
        forget_labels(journal);
    size_t known = journal->label_count;
    journal->labels = xreallocarray(journal->labels, known + policy.count + 1, sizeof(struct label));
    for (const struct placed_rule *rule = policy.rules; rule < policy.rules + policy.count; rule++)
        if (!find_label(journal, known, rule->id))
            journal->labels[journal->label_count++] = (struct label){rule->id, policy_label(rule)};
    qsort(journal->labels, journal->label_count, sizeof(struct label), by_id);
}

/* The same from call to call, unless the clock is set, so that a flow's records agree on when it opened. */
static uint64_t time_of_boot(void)
{
    static uint64_t known;
    uint64_t now = realtime_ns() - monotonic_ns();
    if (MAX(now, known) - MIN(now, known) > NS_PER_S)
        known = now;
    return known;
}

struct journal *journal_open(const struct settings *settings, const struct uuid *uuid)
{
    scoped_free struct journal *journal = xcalloc(1, sizeof *journal);
    *journal = (struct journal){.settings = settings, .uuid = *uuid};
    time_of_boot(); /* before a process is forked to list its flows */
    journal_read_rules(journal);
    return journal->filter ? pointer_take(journal) : NULL;
}

void journal_free(struct journal *journal)
{
    for (size_t i = 0; i < MIN(journal->count, JOURNAL_ENTRIES_MAX); i++)
        free(journal->entries[i].host);
    free(journal->entries);
    forget_labels(journal);
    message_free(journal->filter);
    free(journal);
}

char *journal_label(struct journal *journal, uint32_t decided_by)
{
    if (decided_by < REASON_COUNT)
        return xstrdup(policy_reason_label(decided_by));
    if (!find_label(journal, journal->label_count, decided_by) &&
        monotonic_ns() - journal->labels_read_ns > REREAD_AFTER_NS)
        journal_read_rules(journal);
    const struct label *label = find_label(journal, journal->label_count, decided_by);
    return xstrdup(label ? label->text : "a former rule");
}

static int open_learnt(const struct journal *journal)
{
    struct err ignored;
    return journal->has_names
               ? maps_open_of_zone(journal->settings, "learnt", journal->filter->index, &ignored)
               : -1;
}

static char *find_host(int learnt, const struct flow_record *record)
{
    struct learnt entry;
    if (learnt < 0 || record->flow.direction != EGRESS ||
        bpf_map_lookup_elem(learnt, &record->key.peer, &entry) < 0)
        return NULL;
    return text_make_printable(xstrndup(entry.name, sizeof entry.name - 1));
}

char *journal_find_host(const struct journal *journal, const struct flow_record *record)
{
    scoped_fd int learnt = open_learnt(journal);
    return find_host(learnt, record);
}

static bool repeats(const struct journal_entry *earlier, const struct journal_entry *entry)
{
    const struct flow_record *a = &earlier->record, *b = &entry->record;
    return a->kind == RECORD_DENIED && b->kind == RECORD_DENIED &&
           memcmp(&a->key, &b->key, sizeof a->key) == 0 && a->flow.decided_by == b->flow.decided_by &&
           a->flow.direction == b->flow.direction && b->flow.seen_ns < a->flow.seen_ns + REPEAT_WITHIN_NS &&
           text_equal(earlier->host ?: "", entry->host ?: "");
}

static bool ends_dial(struct journal *journal, struct journal_entry *entry)
{
    for (size_t i = 0; journal_is_of_dials(journal) && i < MIN(journal->count, JOURNAL_ENTRIES_MAX); i++) {
        struct journal_entry *earlier = &journal->entries[i];
        if (earlier->record.kind == RECORD_OPENED &&
            earlier->record.flow.opened_ns == entry->record.flow.opened_ns) {
            free(earlier->host);
            *earlier = *entry;
            return true;
        }
    }
    return false;
}

void journal_add(struct journal *journal, struct journal_entry entry)
{
    if (ends_dial(journal, &entry))
        return;
    for (size_t back = 1; back <= MIN(journal->count, REPEATS_SOUGHT); back++) {
        struct journal_entry *earlier = &journal->entries[(journal->count - back) % JOURNAL_ENTRIES_MAX];
        if (!repeats(earlier, &entry))
            continue;
        for (int direction = EGRESS; direction <= INGRESS; direction++) {
            earlier->record.flow.bytes[direction] += entry.record.flow.bytes[direction];
            earlier->record.flow.packets[direction] += entry.record.flow.packets[direction];
        }
        earlier->record.flow.seen_ns = entry.record.flow.seen_ns;
        free(entry.host);
        return;
    }
    if (journal->count >= JOURNAL_ENTRIES_MAX)
        free(journal->entries[journal->count % JOURNAL_ENTRIES_MAX].host);
    else if ((journal->count & (journal->count - 1)) == 0)
        journal->entries = xreallocarray(journal->entries, MAX(2 * journal->count, 1), sizeof entry);
    journal->entries[journal->count++ % JOURNAL_ENTRIES_MAX] = entry;
}

void journal_visit_open(const struct journal *journal,
                        void (*visit)(void *context, struct journal_entry entry), void *context)
{
    struct err ignored;
    scoped_fd int table =
        journal->is_gone ? -1
                         : maps_open_of_zone(journal->settings, "flows", journal->filter->index, &ignored);
    scoped_fd int learnt = open_learnt(journal);
    struct flow_key keys[TABLE_BATCH];
    struct flow flows[TABLE_BATCH];
    for (uint32_t position = 0, more = table >= 0; more;) {
        uint32_t count = TABLE_BATCH;
        more = bpf_map_lookup_batch(table, &position, &position, keys, flows, &count, NULL) == 0;
        if (!more && errno != ENOENT)
            return;
        for (uint32_t i = 0; i < count; i++) {
            struct journal_entry entry = {{.key = keys[i], .flow = flows[i], .kind = RECORD_OPENED}, NULL};
            if (keys[i].fragments || flows[i].stage >= FLOW_CLOSED)
                continue;
            entry.host = find_host(learnt, &entry.record);
            visit(context, entry);
        }
    }
}

uint64_t journal_count_lost(struct journal *journal)
{
    struct err ignored;
    scoped_fd int meters = journal->is_gone ? -1 : maps_open(journal->settings, "meters", &ignored);
    if (meters >= 0)
        journal->lost_by_filter = maps_read_meters(meters, journal->filter->index).lost_records;
    return journal->lost_by_filter + journal->lost_by_names;
}

static char *protocol_text(const struct flow_key *key)
{
    const char *name = protocol_name(key->protocol);
    return name || !key->protocol ? xstrdup(name ?: "") : xasprintf("%u", key->protocol);
}

static void describe_dial(Hedge__V1__Flow *flow, const struct journal_entry *entry)
{
    message_set_text(&flow->zone_address, "");
    flow->open = entry->record.kind == RECORD_OPENED;
    if (entry->record.key.protocol)
        return;
    message_set_text(&flow->protocol, "unix");
    message_set_text(&flow->peer_address, flow->host);
    message_set_text(&flow->host, "");
}

Hedge__V1__Flow *journal_describe(struct journal *journal, const struct journal_entry *entry)
{
    const struct flow_key *key = &entry->record.key;
    const struct flow *flow = &entry->record.flow;
    uint64_t booted_at = time_of_boot();
    Hedge__V1__Flow *out = xcalloc(1, sizeof *out);
    hedge__v1__flow__init(out);
    out->rule = journal_label(journal, flow->decided_by);
    out->zone_id = xstrdup(journal->filter->zone), out->zone_name = xstrdup(journal->filter->name);
    out->pod = xstrdup(journal->filter->pod);
    out->opened_at = booted_at + flow->opened_ns, out->last_seen_at = booted_at + flow->seen_ns;
    out->direction =
        flow->direction == EGRESS ? HEDGE__V1__FLOW__DIRECTION__EGRESS : HEDGE__V1__FLOW__DIRECTION__INGRESS;
    out->protocol = protocol_text(key);
    out->zone_address = xstrdup(address_of_filter(&key->own).text);
    out->peer_address = xstrdup(address_of_filter(&key->peer).text);
    if (!text_equal(out->protocol, "icmp"))
        out->zone_port = ntohs(key->own_port), out->peer_port = ntohs(key->peer_port);
    out->host = xstrdup(entry->host ?: "");
    out->sent_bytes = flow->bytes[EGRESS], out->received_bytes = flow->bytes[INGRESS];
    out->sent_packets = flow->packets[EGRESS], out->received_packets = flow->packets[INGRESS];
    out->verdict = entry->record.kind >= RECORD_DENIED ? HEDGE__V1__FLOW__VERDICT__DENIED
                                                       : HEDGE__V1__FLOW__VERDICT__ALLOWED;
    out->open = entry->record.kind == RECORD_OPENED &&
                monotonic_ns() < flow->seen_ns + flow_lifetime_seconds(key, flow, false) * NS_PER_S;
    if (journal_is_of_dials(journal))
        describe_dial(out, entry);
    return out;
}
