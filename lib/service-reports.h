/* The Daemon service of proto/operations.proto. */
#pragma once

#include "lib/rpc-server.h"

/* `check` may be NULL. It runs before each report, and its failure is sent instead. */
void service_serve_reports(struct rpc_server *server, int (*check)(struct err *e));
