/* A pod's kernel parameters. */
#pragma once

#include "lib/base.h"
#include "zone-init/wire.h"

/* Returns the file under /proc/sys, or NULL unless the name is one of a network, IPC or UTS namespace. */
char *sysctl_path(const char *name, struct err *e);

int sysctl_set(const Hedge__V1__Sysctl *sysctl, struct err *e);
