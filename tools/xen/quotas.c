/* Neither Xen nor xenstored counts what it refuses, so this looks at what a domain holds. */
#include <stdio.h>

#include "lib/text.h"
#include "tools/xen/internal.h"

/* xenstored's own defaults. */
enum { STORE_NODES_MAX = 1000, STORE_WATCHES_MAX = 128, STORE_MEMORY_MAX = 2 * 1024 * 1024 };

/* Xen hands out the lowest free port. */
static bool has_last_port(struct xen *xen, uint32_t domain)
{
    xc_evtchn_status_t status = {.dom = (domid_t)domain, .port = EVENT_PORTS_MAX};
    return xc_evtchn_status(xen->control, &status) == 0 && status.status != EVTCHNSTAT_closed;
}

static bool has_last_grant_frame(struct xen *xen, uint32_t domain)
{
    struct gnttab_query_size size = {.dom = (domid_t)domain};
    return xc_gnttab_query_size(xen->control, &size) == 0 && size.status == GNTST_okay &&
           size.nr_frames >= size.max_nr_frames;
}

/* From lines such as "watches         :        3". */
static uint64_t figure_in(const char *report, const char *name)
{
    const char *line = report ? strstr(report, name) : NULL, *colon = line ? strchr(line, ':') : NULL;
    return colon ? strtoull(colon + 1, NULL, 10) : 0;
}

struct xen_full_quotas xen_find_full_quotas(struct xen *xen, uint32_t domain)
{
    char number[16];
    int length = snprintf(number, sizeof number, "%u", domain);
    scoped_free char *report = xs_control_command(xen->store, "quota", number, (unsigned)length + 1);
    return (struct xen_full_quotas){
        .event_channels = has_last_port(xen, domain),
        .grants = has_last_grant_frame(xen, domain),
        .store_nodes =
            figure_in(report, "nodes") >= STORE_NODES_MAX || figure_in(report, "memory") >= STORE_MEMORY_MAX,
        .store_watches = figure_in(report, "watches") >= STORE_WATCHES_MAX,
    };
}
