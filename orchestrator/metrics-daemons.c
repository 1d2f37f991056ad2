/* The daemons' health, and what they have counted. */
#include "lib/text.h"
#include "lib/units.h"
#include "orchestrator/metrics.h"

#define each_service(service, list) \
    for (Hedge__V1__Service **at = (list)->services, *(service); \
         at < (list)->services + (list)->n_services && ((service) = *at); at++)
#define each_tally(tally, report) \
    for (Hedge__V1__Tally **at = (report)->tallies, *(tally); \
         at < (report)->tallies + (report)->n_tallies && ((tally) = *at); at++)

static void of_services(struct exposition *to, const Hedge__V1__ServiceList *list)
{
    expose_family(to, "daemon_up", "Whether the daemon answered a call.");
    each_service (service, list)
        expose_sample(to, labels_of("daemon", service->name), service->healthy);
    expose_family(to, "daemon_hangs_total", "How often the daemon was restarted because it hung.");
    each_service (service, list)
        expose_sample(to, labels_of("daemon", service->name), service->hangs);
    expose_family(to, "daemon_info", "What the daemon runs.");
    each_service (service, list)
        if (service->healthy)
            expose_sample(
                to,
                labels_of("daemon", service->name, "version", service->version, "release", service->release),
                1);
    expose_family(to, "daemon_start_time_seconds", "When the daemon started.");
    each_service (service, list)
        if (service->healthy)
            expose_sample(to, labels_of("daemon", service->name), (double)service->started_at / NS_PER_S);
    expose_family(to, "daemon_configuration_rejected",
                  "Whether the daemon rejected the file at its last reload.");
    each_service (service, list)
        if (service->healthy)
            expose_sample(to, labels_of("daemon", service->name), *service->configuration_problem != 0);
    expose_single(to, "upgrade_pending", "Whether some daemon does not have the installed release.",
                  *list->pending_release != 0);
    expose_single(to, "reboot_pending", "Whether the installed Xen is not the one that runs.",
                  list->reboot_pending);
    expose_single(to, "xen_fell_back", "Whether the installed Xen failed to boot.", list->xen_fell_back);
}

static double count_of(const Hedge__V1__DaemonReport *report, const char *kind, const char *name)
{
    each_tally (tally, report)
        if (text_equal(tally->kind, kind) && text_equal(tally->name, name))
            return (double)tally->count;
    return 0;
}

static void of_zoned(struct exposition *to, const Hedge__V1__DaemonReport *report)
{
    expose_family(to, "zone_start_duration_seconds", "From a zone's request until it runs.");
    each_tally (tally, report)
        if (text_equal(tally->kind, "start"))
            expose_histogram(to, labels_of("kind", tally->name), tally);
    expose_family(to, "zone_start_phase_duration_seconds", "The same, by phase.");
    each_tally (tally, report)
        if (text_equal(tally->kind, "phase"))
            expose_histogram(to, labels_of("phase", tally->name), tally);
    expose_family(to, "image_pull_duration_seconds", "Pulls, by their gRPC status.");
    each_tally (tally, report)
        if (text_equal(tally->kind, "Images") && text_equal(tally->name, "Pull"))
            expose_histogram(to, labels_of("code", tally->outcome), tally);
    expose_single(to, "zone_start_failures_total", "Zones that began to start, and never ran.",
                  count_of(report, "failure", "start"));
    expose_single(to, "zone_restarts_total", "Restarts under a restart policy, failed ones too.",
                  count_of(report, "event", "zone.restart"));
    expose_single(to, "heartbeat_lapses_total", "How often a zone became unresponsive.",
                  count_of(report, "event", "zone.unresponsive"));
    expose_single(to, "warden_restarts_total", "Wardens that had to be started again.",
                  count_of(report, "event", "warden.restart"));
    expose_single(to, "container_oom_kills_total",
                  "Processes killed for want of memory, by their zones' word.",
                  count_of(report, "event", "container.oom"));
}

static void of_zone_cri(struct exposition *to, const Hedge__V1__DaemonReport *report)
{
    expose_family(to, "cri_call_duration_seconds",
                  "CRI calls that have ended, those passed to containerd too.");
    each_tally (tally, report)
        if (text_equal(tally->kind, "RuntimeService") || text_equal(tally->kind, "ImageService"))
            expose_histogram(to, labels_of("method", tally->name, "code", tally->outcome), tally);
}

void metrics_of_daemons(struct exposition *to, const struct survey *survey)
{
    of_services(to, survey->list);
    if (survey->reports[ZONED])
        of_zoned(to, survey->reports[ZONED]);
    if (survey->reports[ZONE_CRI])
        of_zone_cri(to, survey->reports[ZONE_CRI]);
}
