/* The requests that are answered from the flow log and the meters. */
#pragma once

#include "lib/framed.h"
#include "network/flows/log.h"

enum { FOLLOWERS_MAX = 64 };

int flows_start(sd_event *loop, const struct settings *settings, struct err *e);

/* In the main process: for `alarms`, and `flows` with `follow`. It takes over the socket. */
void flows_follow(const Hedge__Net__Request *request, int socket);

/* In a process forked after flow_log_drain. It sends all but the last answer. */
int flows_list(const char *zone, struct framed *client, struct err *e);

/* Returns a message to free. */
never_null Hedge__Net__TrafficList *flows_measure_traffic(const struct settings *settings);
