/* Spawning a container's processes into its namespaces and its cgroup. */
#pragma once

#include "zone-init/container.h"

int enter_open(struct err *e);

/* `pid_namespace` is a pidfd of a process in the one to join, or -1 for a new one. */
int enter_main(struct container *container, int pid_namespace, struct err *e);

int enter_exec(struct container *container, const ProcessSpec *spec, struct process *process, struct err *e);
