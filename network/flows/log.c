#include "network/flows/log.h"

#include <bpf/libbpf.h>

#include "lib/text.h"
#include "network/filter/maps.h"
#include "network/names/launch.h"

/* A flood must leave the loop time for requests. Both are more than can be waiting. */
enum { RECORDS_AT_ONCE = 2 * RECORD_RING_BYTES / sizeof(struct flow_record), REPORTS_AT_ONCE = 1024 };

static struct {
    const struct settings *settings;
    void (*recorded)(struct journal *journal, const struct journal_entry *entry);
    void (*woken)(void);
    struct ring_buffer *ring;
    int reports;
    size_t budget;
    struct journals journals;
} flow_log;

static struct journal *find_journal(const struct uuid *uuid, bool may_be_gone)
{
    struct journal *journal = NULL;
    TAILQ_FOREACH (journal, &flow_log.journals, siblings)
        if (memcmp(&journal->uuid, uuid, sizeof *uuid) == 0 && (may_be_gone || !journal->is_gone))
            return journal;
    if ((journal = journal_open(flow_log.settings, uuid)))
        TAILQ_INSERT_HEAD(&flow_log.journals, journal, siblings);
    return journal;
}

static struct journal *journal_of_record(const struct flow_record *record)
{
    struct uuid uuid;
    memcpy(uuid.bytes, record->uuid, sizeof uuid.bytes);
    return find_journal(&uuid, true);
}

static void take(struct journal *journal, struct journal_entry entry)
{
    flow_log.recorded(journal, &entry);
    if (entry.record.kind == RECORD_ALARM)
        entry.record.kind = RECORD_DENIED;
    if (entry.record.kind == RECORD_OPENED && !journal_is_of_dials(journal))
        free(entry.host);
    else
        journal_add(journal, entry);
}

static int on_record(void *unused, void *data, size_t size)
{
    (void)unused, (void)size;
    const struct flow_record *record = data;
    struct journal *journal = journal_of_record(record);
    if (journal)
        take(journal, (struct journal_entry){*record, journal_find_host(journal, record)});
    return --flow_log.budget ? 0 : -EAGAIN;
}

/* A name filter has read the zone's bytes, so its word is taken only for a denial. */
static void read_reports(void)
{
    struct names_report report;
    for (int i = 0; i < REPORTS_AT_ONCE && read(flow_log.reports, &report, sizeof report) == sizeof report;
         i++) {
        struct journal *journal = journal_of_record(&report.record);
        if (!journal)
            continue;
        report.record.kind = RECORD_DENIED;
        journal->lost_by_names += report.lost_before;
        take(journal, (struct journal_entry){
                          report.record, text_make_printable(xstrndup(report.name, sizeof report.name - 1))});
    }
}

void flow_log_take_dial_report(ProtobufCBinaryData bytes)
{
    struct dial_report report;
    if (bytes.len != sizeof report)
        return;
    memcpy(&report, bytes.data, sizeof report);
    struct journal *journal = journal_of_record(&report.record);
    if (journal)
        take(journal, (struct journal_entry){
                          report.record, text_make_printable(xstrndup(report.host, sizeof report.host - 1))});
}

void flow_log_drain(void)
{
    flow_log.budget = RECORDS_AT_ONCE;
    ring_buffer__consume(flow_log.ring);
    read_reports();
}

static int on_readable(sd_event_source *source, int fd, uint32_t events, void *unused)
{
    (void)source, (void)events, (void)unused;
    flow_log_drain();
    if (fd != flow_log.reports)
        flow_log.woken();
    return 0;
}

int flow_log_start(sd_event *loop, const struct settings *settings,
                   void (*recorded)(struct journal *journal, const struct journal_entry *entry),
                   void (*woken)(void), struct err *e)
{
    flow_log.settings = settings, flow_log.recorded = recorded, flow_log.woken = woken;
    TAILQ_INIT(&flow_log.journals);
    int records = maps_open(settings, "records", e);
    if (records < 0 || (flow_log.reports = names_open_reports(settings, e)) < 0)
        return -1;
    if (!(flow_log.ring = ring_buffer__new(records, on_record, NULL, NULL)))
        return err_sys(e, "map the ring of flow records");
    /* By its edges, or a busy zone would keep it readable, and us awake. */
    int result = sd_event_add_io(loop, NULL, records, EPOLLIN | EPOLLET, on_readable, NULL);
    if (result < 0 ||
        (result = sd_event_add_io(loop, NULL, flow_log.reports, EPOLLIN, on_readable, NULL)) < 0)
        return err_code(e, -result, "watch for flow records");
    return 0;
}

struct journals *flow_log_journals(void)
{
    size_t count = 0;
    scoped_free struct uuid_text *zones = filter_record_list(flow_log.settings, &count);
    struct uuid uuid;
    for (size_t i = 0; i < count; i++)
        if (uuid_read(zones[i].text, &uuid))
            find_journal(&uuid, true);
    return &flow_log.journals;
}

static struct journal *settle(const char *zone)
{
    struct uuid uuid;
    flow_log_drain();
    struct journal *journal = uuid_read(zone, &uuid) ? find_journal(&uuid, false) : NULL;
    if (journal)
        journal_read_rules(journal);
    return journal;
}

void flow_log_note_change(const char *zone)
{
    struct journal *journal = settle(zone);
    /* The new rules may have some. */
    if (journal)
        journal->has_names = true;
}

static void end_flow(void *journal, struct journal_entry entry)
{
    entry.record.kind = RECORD_ENDED;
    take(journal, entry);
}

void flow_log_note_removal(const char *zone)
{
    struct journal *removed = settle(zone);
    if (!removed)
        return;
    journal_visit_open(removed, end_flow, removed);
    journal_count_lost(removed);
    removed->is_gone = true;
    TAILQ_REMOVE(&flow_log.journals, removed, siblings);
    TAILQ_INSERT_HEAD(&flow_log.journals, removed, siblings);
    size_t gone = 0;
    for (struct journal *journal = removed, *next; journal; journal = next) {
        next = TAILQ_NEXT(journal, siblings);
        if (!journal->is_gone || ++gone <= GONE_ZONES_KEPT)
            continue;
        TAILQ_REMOVE(&flow_log.journals, journal, siblings);
        journal_free(journal);
    }
}
