/* zone-names, the name filter: a process for each zone that has rules by name. It outlasts zone-net. */
#pragma once

#include "lib/settings.h"
#include "network/bpf/layout.h"
#include "network/zone-net.h"

#define NAMES_PROGRAM "libexec/hedge/zone-names"
#define NAMES_REPORTS "zone-names.fifo" /* in the runtime directory */

/* Its descriptors. Its arguments are the path of the filter's record, and its user's id. It closes the last
 * once it holds the lock. */
enum { NAMES_FD_LEARNT = 3, NAMES_FD_REPORTS, NAMES_FD_LOCK, NAMES_FD_READY, NAMES_FD_END };

/* What it writes to that pipe for each query that it blocks. */
struct names_report {
    struct flow_record record;
    char name[256];
    uint64_t lost_before;
};

int names_open_reports(const struct settings *settings, struct err *e);

int names_start(const struct settings *settings, const Hedge__Net__Filter *filter, struct err *e);
bool names_are_running(const struct settings *settings, const Hedge__Net__Filter *filter);
int names_stop(const struct settings *settings, const Hedge__Net__Filter *filter, struct err *e);
