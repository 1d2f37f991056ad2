/* A cgroup per container, under one parent whose limits leave PID 1 and the kernel enough to work with. */
#pragma once

#include <sys/types.h>

#include "lib/base.h"
#include "zone-init/wire.h"

struct cgroup {
    int directory, events; /* -1 until it is created */
    uint64_t oom_kills;
    uint64_t oom_kills_blamed; /* how many of them an exit was put down to */
};

int cgroups_open(struct err *e);

/* No frozen process returns from the kernel. */
int cgroups_freeze(bool is_frozen, struct err *e);

/* In a child. Sets the parent's limits for the first time, or `again` if they have been set. The first time
 * is for a child that has just mounted its disks: only then have their drivers and filesystems taken what
 * they need. */
int cgroups_limit_parent(uint64_t ceiling, bool again, struct err *e);

/* Even on failure it is to be closed and deleted. */
int cgroup_create(struct cgroup *cgroup, const StartContainer *container, struct err *e);
void cgroup_close(struct cgroup *cgroup);

int cgroup_set_limits(int directory, const UpdateContainer *limits, struct err *e);

/* Sends SIGKILL to all of its processes. */
int cgroup_kill(const struct cgroup *cgroup, struct err *e);

/* In a child. One that does not exist is empty. */
int cgroup_wait_until_empty(uint32_t container, struct err *e);

/* In a child. Takes along what a privileged container made inside it. */
int cgroup_delete(uint32_t container, struct err *e);

/* Updates `oom_kills` if the kernel has announced a change. */
void cgroup_advance(struct cgroup *cgroup);

/* Whether the OOM killer explains the death of a process that started when `oom_kills` was `kills_before`.
 * Each kill explains one. */
bool cgroup_blame_oom(struct cgroup *cgroup, uint64_t kills_before);

/* Also fills in the memory figures of `usage->figures`. */
void cgroup_usage(const struct cgroup *cgroup, ContainerUsage *usage);

/* Returns 0 if the process is in none. */
uint32_t cgroup_container_of(pid_t pid);

/* Returns the directory of the cgroup that the process is in now. */
int cgroup_open_of(pid_t pid, struct err *e);
