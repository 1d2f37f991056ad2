/* What the parts of a request must satisfy, whatever the state of the node. */
#pragma once

#include "lib/base.h"
#include "proto/zones.pb-c.h"

/* Its id, owner, hostname and sysctls. */
int request_check_identity(const Hedge__V1__CreateRequest *request, struct err *e);

int request_check_confinement(const Hedge__V1__Confinement *confinement, struct err *e);
int request_check_cpu_weight(uint32_t weight, struct err *e);
int request_check_cgroup_settings(Hedge__V1__CgroupSetting *const *settings, size_t count, struct err *e);
int request_check_mounts(Hedge__V1__Mount *const *mounts, size_t count, struct err *e);
