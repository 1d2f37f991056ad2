/* A node's directory, and the build products that it starts from. */
#pragma once

#include <limits.h>

#include "lib/base.h"

#define NODE_API_SOCKET "api.sock"
#define NODE_EXEC_SOCKET "exec.sock"
#define NODE_SYNC_SOCKET "sync.sock"
#define NODE_CRI_SOCKET "cri.sock"
#define NODE_ORCHESTRATOR_SOCKET "orchestrator.sock"
#define NODE_TUNNEL_SOCKET "tunnel.sock"
#define NODE_OUTSIDE_PORT "outside-port" /* written by whoever wants to be reached from the root zone */
#define NODE_DISK "disk"
#define NODE_SERIAL_LOG "serial.log"
#define NODE_MACHINE_LOG "machine.log"
#define NODE_RUNNING_LOCK "running.lock" /* the relay holds a record lock on it, which gives its pid */

struct node {
    const char *name;
    char directory[PATH_MAX];
};

struct node_path {
    char text[PATH_MAX];
};

/* Checks the name, which is NULL for the default, and touches nothing. */
int node_locate(const char *name, struct node *node, struct err *e);

struct node_path node_file(const struct node *node, const char *file);

/* A file under the build directory, which is found from this program's own place in it. */
struct node_path node_build_file(const char *file);

bool node_exists(const struct node *node);
int node_make_directory(const struct node *node, struct err *e);

/* Waits until no other command is changing the node. Closing the result lets the next one in. */
int node_lock(const struct node *node, struct err *e);

/* Returns the pid of the node's relay, or 0 if the node is down. */
pid_t node_relay_pid(const struct node *node, struct err *e);

int node_require_up(const struct node *node, struct err *e);
int node_connect(const struct node *node, const char *socket, struct err *e);
