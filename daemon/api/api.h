/* The Zones service of proto/zones.proto. Each handler's `service` is the struct zoned. */
#pragma once

#include "daemon/zone.h"

void api_serve(struct zoned *zoned, struct rpc_server *server);

typedef void api_handler(struct rpc_call *call, const void *request, void *service);
api_handler api_create, api_run, api_attach, api_exec, api_dial, api_logs, api_console, api_stop, api_kill,
    api_update, api_resize, api_status, api_read_file, api_wait, api_remove, api_usage, api_reserve,
    api_pools, api_devices, api_drain, api_set_policy, api_flows, api_capture, api_quarantine, api_release,
    api_evidence, api_profile, api_sleep, api_wake, api_checkpoint, api_restore, api_migrate, api_grant,
    api_settle, api_inquire, api_take_over;

/* If the target is asleep, takes over the call, and hands it to `then` once the zone is awake or has stopped.
 */
bool api_wakes_first(struct rpc_call *call, const void *request, void *service, const char *target,
                     api_handler *then);

/* As List has it. */
never_null Hedge__V1__Zone *api_describe_briefly(const struct zone *zone);

#define INPUT(kind) HEDGE__V1__INPUT__KIND_##kind

/* An Output message for the length of a statement: output_of(EXIT, .exit = &exit). */
#define output_of(kind, ...) \
    (&(Hedge__V1__Output){PROTOBUF_C_MESSAGE_INIT(&hedge__v1__output__descriptor), \
                          .kind_case = HEDGE__V1__OUTPUT__KIND_##kind, __VA_ARGS__})

/* `container` may be NULL. */
void api_send_started(struct rpc_call *call, const struct zone *zone, const struct container *container,
                      uint64_t time);

/* Passes a client's input on to a call in the zone. NULL is the end of the client's messages. */
int api_relay_input(struct connection *to_zone, const Hedge__V1__Input *input, bool is_exec, struct err *e);
