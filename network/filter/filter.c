#include "network/filter/filter.h"

#include <bpf/libbpf.h>

#include "lib/message.h"
#include "lib/units.h"
#include "lib/zone-network.h"
#include "network/filter/describe.h"
#include "network/filter/maps.h"
#include "network/filter/shaping.h"
#include "network/filter/trie.h"
#include "network/names/launch.h"
#include "network/namespace.h"

/* Above those of the interfaces that a namespace comes with. */
enum { FIRST_INDEX = 1024 };

static struct zone_entry entry_for(const Hedge__Net__Filter *filter)
{
    uint64_t packets =
        narrower_limit(filter->node->policy->packets_per_second, filter->rules->policy->packets_per_second);
    uint32_t denials = filter->node->denials_per_minute;
    struct zone_entry entry = {.is_quarantined = filter->rules->quarantined || filter->holds_alarm,
                               .generation = filter->generation,
                               .node_namespace = filter->node_namespace,
                               .packet_cost_ns = packets ? NS_PER_S / packets : 0,
                               .denial_cost_ns = denials ? 60 * NS_PER_S / denials : 0,
                               .alarms_at_forgery = filter->node->alarms_at_forgery};
    struct uuid uuid = {0};
    uuid_read(filter->zone, &uuid);
    memcpy(entry.uuid, uuid.bytes, sizeof entry.uuid);
    memcpy(entry.mac, filter->mac.data, MIN(filter->mac.len, sizeof entry.mac));
    struct in6_addr address;
    for (size_t i = 0; i < MIN(filter->n_addresses, OWN_ADDRESSES_MAX); i++)
        if (address_parse(filter->addresses[i], &address))
            entry.addresses[entry.address_count++] = address_for_filter(address);
    return entry;
}

static int put_in_force(const struct settings *settings, const Hedge__Net__Filter *filter, struct err *e)
{
    struct zone_entry entry = entry_for(filter);
    /* The rest takes a while. */
    if (entry.is_quarantined && maps_put(settings, "zones", filter->index, &entry, e) < 0)
        return -1;
    scoped(policy_free) struct policy policy = {0};
    scoped_fd int trie = policy_read(filter, &policy, e) < 0 ? -1 : trie_make(&policy, e);
    if (trie < 0 || names_stop(settings, filter, e) < 0 ||
        (policy.summary & SUMMARY_NAMES && names_start(settings, filter, e) < 0) ||
        maps_put(settings, "policies", filter->index, &trie, e) < 0)
        return -1;
    /* Only now, since its new generation has each flow judged again. */
    return maps_put(settings, "zones", filter->index, &entry, e);
}

static int apply(const struct settings *settings, Hedge__Net__Filter *filter, struct err *e)
{
    filter->generation++;
    filter->is_applied = false;
    if (filter_record_write(settings, filter, e) < 0 || put_in_force(settings, filter, e) < 0 ||
        (filter->generation > 1 && shaping_apply(filter, true, e) < 0))
        return -1;
    filter->is_applied = true;
    return filter_record_write(settings, filter, e);
}

int filter_create(const struct settings *settings, const Hedge__Net__Request *request,
                  const Hedge__Net__Added *added, struct err *e)
{
    scoped_message Hedge__Net__Filter *filter = describe_filter(settings, request, added, e);
    scoped_fd int flows = !filter ? -1
                                  : maps_make(BPF_MAP_TYPE_HASH, "flows", sizeof(struct flow_key),
                                              sizeof(struct flow), settings->network.flows, e);
    if (flows < 0)
        return -1;
    /* No two maps have the same id at once, so no two zones get the same index. */
    struct bpf_map_info info = {0};
    if (bpf_obj_get_info_by_fd(flows, &info, &(uint32_t){sizeof info}) < 0)
        return err_sys(e, "inspect the map of flows");
    filter->index = FIRST_INDEX + info.id;
    if (filter_record_write(settings, filter, e) < 0 ||
        maps_put(settings, "flows", filter->index, &flows, e) < 0 ||
        maps_put(settings, "meters", filter->index, &(struct meters){0}, e) < 0)
        return -1;
    return apply(settings, filter, e);
}

static int attach_program(int program, uint32_t index, struct err *e)
{
    struct bpf_tc_hook hook = {
        .sz = sizeof hook, .ifindex = (int)index, .attach_point = BPF_TC_INGRESS | BPF_TC_EGRESS};
    /* It would log that the hook exists already. */
    libbpf_set_print(NULL);
    if (bpf_tc_hook_create(&hook) < 0 && errno != EEXIST)
        return err_sys(e, "hook into the zone's interface (that needs the module sch_ingress)");
    for (hook.attach_point = BPF_TC_INGRESS; hook.attach_point <= BPF_TC_EGRESS; hook.attach_point++) {
        struct bpf_tc_opts options = {
            .sz = sizeof options, .prog_fd = program, .flags = BPF_TC_F_REPLACE, .handle = 1, .priority = 1};
        if (bpf_tc_attach(&hook, &options) < 0)
            return err_sys(e, "attach the packet filter (that needs the module cls_bpf)");
    }
    return 0;
}

int filter_attach(const struct settings *settings, const Hedge__Net__Filter *filter, struct err *e)
{
    scoped_fd int program = maps_open_program(settings, e);
    scoped(namespace_leave) int previous = program < 0 ? -1 : namespace_enter(filter->zone, e);
    return previous < 0 || attach_program(program, filter->index, e) < 0 ? -1
                                                                         : shaping_apply(filter, false, e);
}

/* A new generation would end the alarm's hold on the zone, before zoned has heard of it. */
static bool has_alarm(const struct settings *settings, const Hedge__Net__Filter *filter)
{
    struct err ignored;
    scoped_fd int meters = maps_open(settings, "meters", &ignored);
    return filter->generation &&
           maps_read_meters(meters, filter->index).alarm_generation == filter->generation;
}

int filter_change(const struct settings *settings, const char *zone, const Hedge__Net__Rules *rules,
                  struct err *e)
{
    scoped_message Hedge__Net__Filter *filter = filter_record_read(settings, zone, e);
    if (!filter)
        return err_wrap(e, "the zone has no filter");
    filter->holds_alarm = !rules->quarantined && !filter->rules->quarantined &&
                          (filter->holds_alarm || has_alarm(settings, filter));
    message_free(filter->rules);
    filter->rules = describe_rules(rules->policy, rules->quarantined);
    /* Before anything changes, so that a bad rule leaves the former ones in force. */
    scoped(policy_free) struct policy trial = {0};
    return policy_read(filter, &trial, e) < 0 ? -1 : apply(settings, filter, e);
}

int filter_note_dialler(const struct settings *settings, const Hedge__Net__Request *request, struct err *e)
{
    Hedge__Net__Filter filter = HEDGE__NET__FILTER__INIT;
    filter.zone = request->zone, filter.name = request->name;
    scoped_message Hedge__Net__NodeRules *node = filter.node = describe_node(settings);
    scoped_message Hedge__Net__Rules *rules = filter.rules =
        describe_rules(request->rules->policy, request->rules->quarantined);
    return filter_record_write(settings, &filter, e);
}

int filter_refresh(const struct settings *settings, const char *zone, struct err *e)
{
    scoped_message Hedge__Net__Filter *filter = filter_record_read(settings, zone, e);
    if (!filter)
        return e->code == ENOENT ? 0 : -1;
    scoped_message Hedge__Net__NodeRules *former = filter->node;
    filter->node = describe_node(settings);
    if (!filter->index) /* it only dials */
        return message_equal(former, filter->node) ? 0 : filter_record_write(settings, filter, e);
    if (!filter->is_applied || !message_equal(former, filter->node)) {
        filter->holds_alarm |= has_alarm(settings, filter);
        return apply(settings, filter, e);
    }
    scoped(policy_free) struct policy policy = {0};
    if (policy_read(filter, &policy, e) < 0)
        return -1;
    return policy.summary & SUMMARY_NAMES && !names_are_running(settings, filter)
               ? names_start(settings, filter, e)
               : 0;
}

int filter_remove(const struct settings *settings, const char *zone, struct err *e)
{
    scoped_message Hedge__Net__Filter *filter = filter_record_read(settings, zone, e);
    if (!filter)
        return e->code == ENOENT ? 0 : -1;
    scoped_free char *path = filter_record_path(settings, zone);
    if (filter->index &&
        (names_stop(settings, filter, e) < 0 || maps_forget_zone(settings, filter->index, e) < 0))
        return -1;
    return unlink(path) < 0 ? err_sys(e, "remove %s", path) : 0;
}
