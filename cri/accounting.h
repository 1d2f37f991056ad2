/* What kubelet counts, and what it keeps in the root zone's cgroups. docs/resources.md. */
#pragma once

#include "cri/cri.h"
#include "cri/plan/plan.h"

/* The node's memory, as kubelet was shown it. */
uint64_t accounting_node_memory(const struct cri *cri);

struct plan_bounds accounting_pod_bounds(const Runtime__V1__PodSandboxConfig *pod);

/* Keeps runc's pods within the root zone, if kubelet counts more than that. kubelet undoes it whenever it
 * starts. `pod` may be NULL. */
void accounting_cap_runc_pods(struct cri *cri, const Runtime__V1__PodSandboxConfig *pod);
