/* The network namespace in which the plugins work for a zone, pinned in /run/netns. */
#pragma once

#include "lib/base.h"

#define NAMESPACES "/run/netns"

#define CNI_INTERFACE "eth0"

/* Makes /run/netns a shared mount, as `ip netns` and containerd do. */
int namespaces_prepare(struct err *e);

struct namespace_path {
    char text[64];
};
struct namespace_path namespace_path(const char *zone);

bool namespace_exists(const char *zone);
int namespace_make(const char *zone, struct err *e);
int namespace_remove(const char *zone, struct err *e);

/* Moves this process into it. Returns the namespace that it was in, for namespace_leave. */
int namespace_enter(const char *zone, struct err *e);
void namespace_leave(int *previous);
