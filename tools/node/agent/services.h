/* What the agent does for one connection, each in a process of its own. */
#pragma once

#include "tools/node/link/wire.h"

int serve_exec(struct wire *client, struct err *e);
int serve_sync(struct wire *client, struct err *e);
int serve_tunnel(struct wire *client, struct err *e);
