/* The event stream, and a short memory of it. */
#pragma once

#include "daemon/zone.h"

struct events *events_new(void);

void events_emit_node(struct zoned *zoned, const char *kind, const char *message);
void events_emit_zone(const struct zone *zone, const char *kind, const char *message);
void events_emit_change(const struct zone *zone, const char *kind, const char *detail); /* no trouble */
void events_emit_container(const struct container *container, const char *kind);
void events_emit_process(const struct zone *zone, const struct container *container, /* or NULL */
                         const Hedge__Idm__Event *report);

void events_subscribe(struct events *events, struct rpc_call *call, const Hedge__V1__EventsRequest *request);
