/* Each running zone. */
#include <math.h>

#include "lib/units.h"
#include "orchestrator/metrics.h"

enum figure {
    CPU,
    CPU_LIMIT,
    VCPUS,
    MEMORY,
    MEMORY_LIMIT,
    DISK_USED,
    DISK_READ,
    DISK_WRITTEN,
    RESPONSIVE,
    QUARANTINED,
    SENT_BYTES,
    RECEIVED_BYTES,
    SENT_PACKETS,
    RECEIVED_PACKETS,
    DROPPED_PACKETS,
    HEARTBEAT,
    STEAL,
    MEMORY_USED,
    FIGURE_COUNT
};

static const struct {
    const char *name, *help;
} families[FIGURE_COUNT] = {
    [CPU] = {"zone_cpu_seconds_total", "CPU time, by Xen's count."},
    [CPU_LIMIT] = {"zone_cpu_limit_cores", "The CPUs that it may use."},
    [VCPUS] = {"zone_vcpus", "Its vCPUs that are online."},
    [MEMORY] = {"zone_memory_bytes", "The memory that it holds, by Xen's count."},
    [MEMORY_LIMIT] = {"zone_memory_limit_bytes", "The memory that it may hold."},
    [DISK_USED] = {"zone_disk_used_bytes", "What its containers' written files take of the node's disk."},
    [DISK_READ] = {"zone_disk_read_bytes_total", "Read from its disks, shared directories aside."},
    [DISK_WRITTEN] = {"zone_disk_written_bytes_total", "Written to its disks, shared directories aside."},
    [RESPONSIVE] = {"zone_responsive", "Whether its heartbeats arrive."},
    [QUARANTINED] = {"zone_quarantined", "Whether it is in quarantine."},
    [SENT_BYTES] = {"zone_network_transmit_bytes_total", "What it has sent, counted outside it."},
    [RECEIVED_BYTES] = {"zone_network_receive_bytes_total", "What it has received, counted outside it."},
    [SENT_PACKETS] = {"zone_network_transmit_packets_total", "Packets that it has sent."},
    [RECEIVED_PACKETS] = {"zone_network_receive_packets_total", "Packets that it has received."},
    [DROPPED_PACKETS] = {"zone_network_dropped_packets_total", "Its packets that the filter has denied."},
    [HEARTBEAT] = {"zone_heartbeat_time_seconds", "When its last heartbeat arrived."},
    [STEAL] = {"zone_reported_steal_seconds_total",
               "How long its vCPUs have waited for a CPU, by its own word."},
    [MEMORY_USED] = {"zone_reported_memory_used_bytes", "The memory that it uses, by its own word."},
};

/* NAN stands for a figure that it does not have. */
static void read_figures(const Hedge__V1__ZoneUsage *zone, double *figures)
{
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        figures[i] = NAN;
    figures[CPU] = (double)zone->cpu_ns / NS_PER_S;
    figures[CPU_LIMIT] = zone->cpu_limit_millis / 1000.0;
    figures[VCPUS] = zone->vcpus;
    figures[MEMORY] = (double)zone->memory_bytes;
    figures[MEMORY_LIMIT] = (double)zone->memory_limit_bytes;
    figures[DISK_USED] = 0;
    for (size_t i = 0; i < zone->n_disks; i++)
        figures[DISK_USED] += (double)zone->disks[i]->bytes;
    figures[DISK_READ] = (double)zone->disk_read_bytes;
    figures[DISK_WRITTEN] = (double)zone->disk_written_bytes;
    figures[RESPONSIVE] = !zone->unresponsive;
    figures[QUARANTINED] = zone->quarantined;
    if (zone->traffic) {
        figures[SENT_BYTES] = (double)zone->traffic->sent_bytes;
        figures[RECEIVED_BYTES] = (double)zone->traffic->received_bytes;
        figures[SENT_PACKETS] = (double)zone->traffic->sent_packets;
        figures[RECEIVED_PACKETS] = (double)zone->traffic->received_packets;
        figures[DROPPED_PACKETS] = (double)zone->traffic->denied_packets;
    }
    if (zone->reported_at) {
        figures[HEARTBEAT] = (double)zone->reported_at / NS_PER_S;
        figures[STEAL] = (double)zone->reported_steal_ns / NS_PER_S;
        figures[MEMORY_USED] = (double)zone->reported_memory_used;
    }
}

#define zone_labels(zone, ...) \
    labels_of("zone", (zone)->name, "id", (zone)->id, "namespace", (zone)->pod_namespace, "pod", \
              (zone)->pod_name, ##__VA_ARGS__)

static void expose_quota_hits(struct exposition *to, const Hedge__V1__UsageList *usage)
{
    const ProtobufCMessageDescriptor *quotas = &hedge__v1__quota_hits__descriptor;
    expose_family(to, "zone_quota_hits_total", "How often a quota has held it back.");
    for (size_t i = 0; i < usage->n_zones; i++) {
        const Hedge__V1__ZoneUsage *zone = usage->zones[i];
        for (unsigned j = 0; zone->quota_hits && j < quotas->n_fields; j++) {
            const uint64_t *hits = (const void *)((const char *)zone->quota_hits + quotas->fields[j].offset);
            expose_sample(to, zone_labels(zone, "quota", quotas->fields[j].name), (double)*hits);
        }
    }
}

void metrics_of_zones(struct exposition *to, const Hedge__V1__UsageList *usage)
{
    scoped_free double(*figures)[FIGURE_COUNT] = xcalloc(usage->n_zones + 1, sizeof *figures);
    for (size_t i = 0; i < usage->n_zones; i++)
        read_figures(usage->zones[i], figures[i]);
    for (size_t figure = 0; figure < FIGURE_COUNT; figure++) {
        expose_family(to, families[figure].name, families[figure].help);
        for (size_t i = 0; i < usage->n_zones; i++)
            if (!isnan(figures[i][figure]))
                expose_sample(to, zone_labels(usage->zones[i]), figures[i][figure]);
    }
    expose_quota_hits(to, usage);
}
