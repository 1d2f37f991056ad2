/* The Node service of proto/operations.proto. */
#pragma once

#include "lib/mailbox.h"
#include "lib/rpc-server.h"

void api_serve(struct rpc_server *server, struct mailbox *mailbox);
