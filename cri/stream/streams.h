/* The server behind the URLs of Exec, Attach and PortForward: SPDY or WebSocket on a loopback port, joined to
 * zoned's Exec, Attach and Dial. */
#pragma once

#include "lib/rpc-peer.h"
#include "proto/cri.pb-c.h"

struct streams;

struct streams *streams_open(sd_event *loop, struct rpc_peer *zoned, struct err *e);

/* Each checks and keeps the request, and returns a single-use URL to free, or NULL. `target` and `zone` are
 * as in zones.proto. */
char *streams_exec_url(struct streams *streams, const char *target, const Runtime__V1__ExecRequest *request,
                       struct err *e);
char *streams_attach_url(struct streams *streams, const char *target,
                         const Runtime__V1__AttachRequest *request, bool stdin_once, struct err *e);
char *streams_port_forward_url(struct streams *streams, const char *zone,
                               const Runtime__V1__PortForwardRequest *request, struct err *e);
