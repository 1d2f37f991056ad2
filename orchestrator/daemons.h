/* Hedge's daemons, as whoever watches or replaces them sees them. The calls block. */
#pragma once

#include "lib/rpc-client.h"
#include "lib/settings.h"
#include "proto/network.pb-c.h"
#include "proto/operations.pb-c.h"

#define ORCHESTRATOR_SOCKET "orchestrator.sock"

/* In the order of an upgrade: each before its clients. */
enum daemon_index { ZONE_NET, ZONED, ZONE_CRI, ZONE_ORCHESTRATOR, DAEMON_COUNT };

struct daemon {
    const char *name;         /* of its program and of its unit */
    const char *socket;       /* in the runtime directory */
    const char *databases[3]; /* in the state directory; ends with NULL */
};
extern const struct daemon daemons[DAEMON_COUNT];

/* The caller frees the answer. ETIMEDOUT means that the daemon is there, and does not answer. */
Hedge__V1__DaemonReport *daemon_ask_report(const struct settings *settings, enum daemon_index index,
                                           uint64_t timeout_ms, struct err *e);

Hedge__Net__Answer *daemon_ask_zone_net(const struct settings *settings, const Hedge__Net__Request *request,
                                        uint64_t timeout_ms, struct err *e);

struct rpc_client *daemon_connect_zoned(const struct settings *settings, struct err *e);

/* A call to its Zones service. */
void *daemon_ask_zoned(const struct settings *settings, const char *method, const void *request,
                       uint64_t timeout_ms, struct err *e);

/* Longer than anything that the daemons wait for themselves. */
uint64_t daemon_patience_ms(const struct settings *settings);

/* Also one that runs. */
int daemon_remove_zone(const struct settings *settings, char *target, struct err *e);
