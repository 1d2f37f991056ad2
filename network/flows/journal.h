/* What zone-net remembers of one zone's flows, and how that reads in the API. */
#pragma once

#include <sys/queue.h>

#include "network/bpf/layout.h"
#include "network/filter/record.h"

enum { JOURNAL_ENTRIES_MAX = 1024, LABELS_MAX = 32768 };

struct journal_entry {
    struct flow_record record;
    char *host; /* or NULL */
};

struct journal {
    TAILQ_ENTRY(journal) siblings;
    const struct settings *settings;
    struct uuid uuid;
    Hedge__Net__Filter *filter;
    bool has_names, is_gone;
    struct journal_entry *entries; /* a ring of the flows that have ended or were denied */
    size_t count;                  /* ever */
    struct label *labels;          /* by id, former rules' too */
    size_t label_count;
    uint64_t labels_read_ns;
    uint64_t lost_by_filter, lost_by_names, lost_as_told;
};

/* Such a zone has no table of flows, so its open ones are entries too. */
static inline bool journal_is_of_dials(const struct journal *journal)
{
    return journal->filter->index == 0;
}

/* Returns NULL if the zone has no filter. */
struct journal *journal_open(const struct settings *settings, const struct uuid *uuid);
void journal_free(struct journal *journal);

/* Learns the names of the rules that the zone has now. */
void journal_read_rules(struct journal *journal);

/* Returns the name under which the zone looked this flow's peer up, or NULL. */
char *journal_find_host(const struct journal *journal, const struct flow_record *record);

/* Takes over the entry. Denials that repeat a recent one are added to it. */
void journal_add(struct journal *journal, struct journal_entry entry);

/* Calls `visit`, which takes over the entry, for each flow in the zone's table that has not ended. */
void journal_visit_open(const struct journal *journal,
                        void (*visit)(void *context, struct journal_entry entry), void *context);

/* How many of its records were dropped. */
uint64_t journal_count_lost(struct journal *journal);

/* Both results belong to the caller. */
never_null Hedge__V1__Flow *journal_describe(struct journal *journal, const struct journal_entry *entry);
never_null char *journal_label(struct journal *journal, uint32_t decided_by);
