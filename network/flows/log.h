/* Collects the records of all zones' flows, in zone-net's main process. Nothing wakes it for them until their
 * ring fills up, so whoever wants them calls flow_log_drain. */
#pragma once

#include <systemd/sd-event.h>

#include "network/flows/journal.h"

enum { GONE_ZONES_KEPT = 64 };

TAILQ_HEAD(journals, journal);

/* `recorded` hears of each record, and may not keep it. `woken` follows an alarm or a ring that was filling
 * up, either of which may have been without its record. */
int flow_log_start(sd_event *loop, const struct settings *settings,
                   void (*recorded)(struct journal *journal, const struct journal_entry *entry),
                   void (*woken)(void), struct err *e);
void flow_log_drain(void);

/* Of every zone that has a filter, and of the last that had one. */
struct journals *flow_log_journals(void);

/* What the process that serves a dial says when that opens, ends or is denied. */
struct dial_report {
    struct flow_record record;
    char host[256]; /* the name that was looked up, or a socket's path */
};
void flow_log_take_dial_report(ProtobufCBinaryData report);

/* To be called before a zone's rules change, and before its filter goes. */
void flow_log_note_change(const char *zone);
void flow_log_note_removal(const char *zone);
