/* Running commands in the root zone. */
#pragma once

#include "tools/node/link/wire.h"
#include "tools/node/state.h"

/* Joins the command to our own streams and signals, and returns its exit code. */
int node_exec(const struct node *node, char *const *command, bool terminal, struct err *e);

/* Connects `wire` and queues a shell script without input, for node_script_finish to send. */
int node_script_start(const struct node *node, const char *script, struct wire *wire, struct err *e);

/* Waits for it, copying its output to standard error. After ETIMEDOUT it may be called again. */
int node_script_finish(struct wire *wire, int timeout_ms, struct err *e);
