#include "daemon/api/api.h"

#include <signal.h>

#include "daemon/events.h"
#include "daemon/lookup.h"
#include "daemon/process.h"
#include "daemon/warden-link.h"
#include "lib/message.h"

#define INPUT_DATA_MAX (64 * KIB)

void api_send_started(struct rpc_call *call, const struct zone *zone, const struct container *container,
                      uint64_t time)
{
    Hedge__V1__Started started = HEDGE__V1__STARTED__INIT;
    started.zone_id = zone->info->id;
    started.zone_name = zone->info->name;
    if (container) {
        started.container = container->info->name;
        started.identity = container->info->identity;
    }
    rpc_send(call, output_of(STARTED, .started = &started, .time = time));
}

int api_relay_input(struct connection *to_zone, const Hedge__V1__Input *input, bool is_exec, struct err *e)
{
    if (!input || input->kind_case == INPUT(DATA_END)) {
        Hedge__Idm__Empty end = HEDGE__IDM__EMPTY__INIT;
        warden_call_send(to_zone, to_zone(INPUT_END, .input_end = &end));
    } else if (input->kind_case == INPUT(DATA)) {
        if (input->data.len > INPUT_DATA_MAX)
            return err_set(e, E2BIG, "a piece of input is over the limit of 64 KiB");
        warden_call_send(to_zone, to_zone(INPUT, .input = input->data));
    } else if (input->kind_case == INPUT(RESIZE)) {
        Hedge__Idm__TerminalSize size = terminal_size_for_zone(input->resize);
        warden_call_send(to_zone, to_zone(RESIZE, .resize = &size));
    } else if (input->kind_case == INPUT(SIGNAL) && is_exec && input->signal > 0 && input->signal < NSIG) {
        warden_call_send(to_zone, to_zone(EXEC_SIGNAL, .exec_signal = input->signal));
    } else {
        return err_set(e, EINVAL, "a message is not valid as input to this call");
    }
    return 0;
}

/* Points into the zone, but for `containers`, which the caller frees. */
static Hedge__V1__Zone describe(const struct zone *zone, const struct container *only)
{
    Hedge__V1__Zone info = *zone->info;
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings) {
        if (only && container != only)
            continue;
        info.containers = xreallocarray(info.containers, info.n_containers + 1, sizeof(void *));
        info.containers[info.n_containers++] = container->info;
    }
    return info;
}

static void api_get(struct rpc_call *call, const void *request, void *service)
{
    struct target target;
    struct err e;
    if (lookup_target(service, ((const Hedge__V1__Target *)request)->target, &target, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    Hedge__V1__Zone info = describe(target.zone, target.container);
    rpc_reply(call, &info);
    free(info.containers);
}

/* Whole commands and environments would let a few containers push the list past a message's limit. */
Hedge__V1__Zone *api_describe_briefly(const struct zone *zone)
{
    enum { COMMAND_SHOWN = 1024 };
    Hedge__V1__Zone info = describe(zone, NULL);
    scoped_free Hedge__V1__Container **originals = info.containers;
    scoped_free Hedge__V1__Container *containers = xcalloc(info.n_containers, sizeof *containers);
    scoped_free Hedge__V1__Process *processes = xcalloc(info.n_containers, sizeof *processes);
    for (size_t i = 0; i < info.n_containers; i++) {
        containers[i] = *originals[i];
        processes[i] = *originals[i]->process;
        size_t count = 0;
        for (size_t size = 0; count < processes[i].n_args; count++)
            if ((size += processes[i].args[count].len + 1) > COMMAND_SHOWN)
                break;
        processes[i].n_args = count;
        processes[i].n_env = 0;
        containers[i].n_mounts = 0;
        containers[i].confinement = NULL;
        containers[i].identity = NULL;
        containers[i].process = &processes[i];
        originals[i] = &containers[i];
    }
    Hedge__V1__Network network;
    if (info.network) {
        network = *info.network;
        network.n_cni_args = network.n_annotations = 0;
        network.policy = NULL;
        info.network = &network;
    }
    info.n_sysctls = 0;
    info.dialling = NULL;
    info.first_cpu = NULL;
    return message_copy(&info);
}

static void api_list(struct rpc_call *call, const void *request, void *service)
{
    (void)request;
    const struct zoned *zoned = service;
    const struct zone *zone = NULL;
    scoped_message Hedge__V1__ZoneList *list = xcalloc(1, sizeof *list);
    hedge__v1__zone_list__init(list);
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        if (zone->warmth.is_warm)
            continue;
        list->zones = xreallocarray(list->zones, list->n_zones + 1, sizeof(void *));
        list->zones[list->n_zones++] = api_describe_briefly(zone);
    }
    rpc_reply(call, list);
}

static void api_events(struct rpc_call *call, const void *request, void *service)
{
    events_subscribe(((struct zoned *)service)->events, call, request);
}

/* Defines waking_NAME, which runs api_NAME on a zone that is awake. */
#define WAKING(name, type, target) \
    static void waking_##name(struct rpc_call *call, const void *message, void *service) \
    { \
        const Hedge__V1__##type *request = message; \
        if (!api_wakes_first(call, message, service, target, api_##name)) \
            api_##name(call, message, service); \
    }

WAKING(run, Input, request->kind_case == INPUT(RUN) ? request->run->zone : "")
WAKING(exec, Input,
       request->kind_case == INPUT(EXEC) && !request->exec->is_probe ? request->exec->target : "")
WAKING(dial, Input, request->kind_case == INPUT(DIAL) ? request->dial->zone : "")
WAKING(attach, Input,
       request->kind_case == INPUT(ATTACH) && request->attach->only_new_output ? request->attach->target : "")
WAKING(stop, StopRequest, request->target)
WAKING(kill, KillRequest, request->target)
WAKING(update, UpdateRequest, request->target)
WAKING(read_file, ReadFileRequest, request->target)
WAKING(resize, ResizeRequest, request->zone)
WAKING(set_policy, PolicyRequest, request->zone)
WAKING(capture, Target, request->target)
WAKING(quarantine, QuarantineRequest, request->zone)
WAKING(profile, ProfileRequest, request->zone)

void api_serve(struct zoned *zoned, struct rpc_server *server)
{
    static const struct rpc_method methods[] = {
        {"Run", waking_run},
        {"Attach", waking_attach},
        {"Exec", waking_exec},
        {"List", api_list},
        {"Get", api_get},
        {"Logs", api_logs},
        {"Console", api_console},
        {"Stop", waking_stop},
        {"Kill", waking_kill},
        {"Wait", api_wait},
        {"Remove", api_remove},
        {"Events", api_events},
        {"Usage", api_usage},
        {"Create", api_create},
        {"Dial", waking_dial},
        {"Update", waking_update},
        {"ReadFile", waking_read_file},
        {"Resize", waking_resize},
        {"Status", api_status},
        {"Reserve", api_reserve},
        {"Pools", api_pools},
        {"Devices", api_devices},
        {"Drain", api_drain},
        {"SetPolicy", waking_set_policy},
        {"Flows", api_flows},
        {"Capture", waking_capture},
        {"Quarantine", waking_quarantine},
        {"Release", api_release},
        {"Evidence", api_evidence},
        {"Profile", waking_profile},
        {"Sleep", api_sleep},
        {"Wake", api_wake},
        {"Checkpoint", api_checkpoint},
        {"Restore", api_restore},
        {"Migrate", api_migrate},
        {"Grant", api_grant},
        {"Inquire", api_inquire},
        {"Settle", api_settle},
        {NULL, NULL},
    };
    rpc_server_add(server, &hedge__v1__zones__descriptor, methods, zoned);
}
