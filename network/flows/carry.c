#include "network/flows/carry.h"

#include <bpf/bpf.h>

#include "lib/message.h"
#include "lib/units.h"
#include "network/filter/maps.h"
#include "network/filter/record.h"

enum { CARRIED_MAX = 65536 };

struct carried {
    struct flow_key key;
    uint32_t allowed_by[LISTING_LAYERS];
    uint8_t direction, stage, finished[2];
};
_Static_assert(sizeof(struct carried) == 52, "nodes of different releases exchange it");

static int open_flows(const struct settings *settings, const char *zone, struct err *e)
{
    scoped_message Hedge__Net__Filter *filter = filter_record_read(settings, zone, e);
    return filter ? maps_open_of_zone(settings, "flows", filter->index, e) : -1;
}

int flows_pack(const struct settings *settings, const char *zone, ProtobufCBinaryData *packed, struct err *e)
{
    scoped_fd int map = open_flows(settings, zone, e);
    if (map < 0)
        return -1;
    struct carried *list = xcalloc(CARRIED_MAX, sizeof *list);
    size_t count = 0;
    struct flow_key key, next;
    for (bool more = bpf_map_get_next_key(map, NULL, &next) == 0; more && count < CARRIED_MAX;) {
        key = next;
        more = bpf_map_get_next_key(map, &key, &next) == 0;
        struct flow flow;
        if (!key.fragments && bpf_map_lookup_elem(map, &key, &flow) == 0 && flow.stage < FLOW_CLOSED &&
            monotonic_ns() < flow.seen_ns + flow_lifetime_seconds(&key, &flow, false) * NS_PER_S)
            list[count++] = (struct carried){key,
                                             {flow.allowed_by[0], flow.allowed_by[1]},
                                             flow.direction,
                                             flow.stage,
                                             {flow.finished[0], flow.finished[1]}};
    }
    *packed = (ProtobufCBinaryData){count * sizeof *list, (uint8_t *)list};
    return 0;
}

int flows_unpack(const struct settings *settings, const char *zone, ProtobufCBinaryData packed, struct err *e)
{
    if (packed.len % sizeof(struct carried))
        return err_set(e, EBADMSG, "the zone's flows make no sense");
    scoped_fd int map = open_flows(settings, zone, e);
    if (map < 0)
        return -1;
    uint64_t now = monotonic_ns();
    for (size_t at = 0; at < packed.len; at += sizeof(struct carried)) {
        struct carried carried;
        memcpy(&carried, packed.data + at, sizeof carried);
        struct flow flow = {.opened_ns = now,
                            .seen_ns = now,
                            .allowed_by = {carried.allowed_by[0], carried.allowed_by[1]},
                            .direction = carried.direction & 1,
                            .stage = MIN(carried.stage, FLOW_CONFIRMED),
                            .finished = {carried.finished[0], carried.finished[1]}};
        if (bpf_map_update_elem(map, &carried.key, &flow, BPF_ANY) < 0)
            return err_sys(e, "take up the zone's %zu flows (network.flows)", packed.len / sizeof carried);
    }
    return 0;
}
