/* The connection to zoned, made on first use. All but api_dial belong to the main thread. */
#pragma once

#include "lib/message.h"
#include "lib/rpc-client.h"
#include "proto/images.pb-c.h"
#include "proto/operations.pb-c.h"

#define ZONES (&hedge__v1__zones__descriptor)
#define IMAGES (&hedge__v1__images__descriptor)

/* From --node, or NULL. */
extern const char *api_node;

/* From --node or HEDGE_NODE, or NULL. */
const char *api_chosen_node(void);

/* A further connection, which the caller closes. ECONNREFUSED means that zoned cannot be reached. */
struct rpc_client *api_dial(struct err *e);

/* As rpc_stream_open and rpc_client_call. Both return NULL on failure. */
struct rpc_stream *api_open(const ProtobufCServiceDescriptor *service, const char *method,
                            const void *request, bool more, struct err *e);
void *api_call(const ProtobufCServiceDescriptor *service, const char *method, const void *request,
               struct err *e);

/* A call to zone-orchestrator's Node service, beside zoned. */
void *api_ask_orchestrator(const char *method, struct err *e);

/* Call it with a call's failure. Returns true if that was the loss of zoned, and zoned is back. */
bool api_recover(struct err *e);

Hedge__V1__Zone *api_get_zone(const char *target, struct err *e);

/* All that the node remembers of a zone, or of all for "". */
Hedge__V1__FlowBatch *api_list_flows(const char *zone, struct err *e);

/* A container, named so that a later call cannot mean another. */
struct pinned {
    char *target; /* ID/CONTAINER */
    bool exited, terminal, open_input;
};
int api_pin(const char *target, struct pinned *pinned, struct err *e);
void pinned_free(struct pinned *pinned);

/* One call to Zones for each target. Prints those that worked, and returns the verb's exit code. */
struct each_target {
    const char *method;
    const void *request;
    char **target_field; /* in `request` */
    bool parallel, missing_is_fine;
};
int api_call_each(const struct each_target *each, char **targets, struct err *e);

static inline size_t api_piece_count(const Hedge__V1__Output *output)
{
    return output->kind_case == HEDGE__V1__OUTPUT__KIND_BATCH ? output->batch->n_pieces : 0;
}
