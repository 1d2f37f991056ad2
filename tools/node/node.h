/* A node is a QEMU machine that boots Xen and the root zone. This is all that zonectl sees of it. */
#pragma once

#include "lib/err.h"

/* Runs `zonectl node ...` and returns its exit code. argv[0] is "node". A NULL `name` means "default". */
int node_main(const char *name, int argc, char **argv);

/* Returns the path of a unix socket that leads to zoned in the node, or NULL if the node is not up.
 * The caller frees it. A very long path is shortened to one that only this process can use. */
char *node_api_socket(const char *name, struct err *e);
