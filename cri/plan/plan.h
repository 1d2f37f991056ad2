/* From the CRI's configurations to zoned's requests. What a zone cannot do is refused here, by name. The
 * results are in the pool, and point into the arguments. */
#pragma once

#include "cri/pool.h"
#include "lib/mount-table.h"
#include "lib/settings.h"
#include "proto/cri.pb-c.h"
#include "proto/kubelet-pods.pb-c.h"
#include "proto/zones.pb-c.h"

/* It holds the whole pod, with its environments, so it is not stored. */
#define PLAN_LAST_APPLIED "kubectl.kubernetes.io/last-applied-configuration"

#define ZONE_OWNER "kubelet"
#define SUB_PATHS "volume-subpaths/" /* in a pod's directory, where kubelet binds them */

/* By its handler, or by the operator's policy for its namespace. */
bool plan_wants_zone(const struct settings *settings, const char *handler,
                     const Runtime__V1__PodSandboxConfig *pod);

/* What the CRI does not say of a pod. It sums the limits that are given, even if some container has none. */
struct plan_bounds {
    bool is_memory_unbounded, is_cpu_unbounded;
    uint64_t largest_memory_limit; /* that it had before, or 0 */
};

/* `id` is a UUID. */
Hedge__V1__CreateRequest *plan_zone(struct pool *pool, const struct settings *settings,
                                    struct plan_bounds bounds, const char *id,
                                    const Runtime__V1__PodSandboxConfig *pod, struct err *e);

/* Adds the GPUs that kubelet has allotted to the pod, and a kernel for them. */
int plan_zone_gpus(struct pool *pool, const struct settings *settings, const V1__PodList *allotted,
                   const Runtime__V1__PodSandboxMetadata *pod, Hedge__V1__CreateRequest *zone, struct err *e);

/* The kind of GPU that kubelet has allotted to a container, or NULL. */
const char *plan_gpu_resource(const Runtime__V1__ContainerConfig *config);

/* For the pod's zone, if it had these resources. */
Hedge__V1__ResizeRequest *plan_size(struct pool *pool, const struct settings *settings,
                                    struct plan_bounds bounds, const Runtime__V1__PodSandboxConfig *pod,
                                    const Runtime__V1__LinuxContainerResources *resources, struct err *e);

/* The pod that a container joins. */
struct plan_site {
    const struct settings *settings;
    const char *zone_id, *pod_uid;
    uint64_t memory_bytes;
    uint32_t cpu_millis;
    uint64_t node_memory;                           /* as kubelet counts it */
    const Runtime__V1__NamespaceOption *namespaces; /* or NULL */
    char **gpus;
    size_t n_gpus;
    bool has_gpu_share;
    /* For a new container: those of all the pod's containers, oldest first, its own too. */
    Runtime__V1__Mount **mounts;
    size_t n_mounts;
    struct mount_table node_mounts; /* if it has a subPath */
};

/* Leaves the image to the caller, and the CRI's id in `process_target`. */
Hedge__V1__RunRequest *plan_container(struct pool *pool, const struct plan_site *site, const char *id,
                                      const Runtime__V1__ContainerConfig *config, struct err *e);

/* The limits of a container, within its zone's size. */
Hedge__V1__UpdateRequest *plan_limits(struct pool *pool, const struct plan_site *site,
                                      const Runtime__V1__LinuxContainerResources *resources, struct err *e);
int plan_add_limits(struct pool *pool, const struct plan_site *site,
                    const Runtime__V1__LinuxContainerResources *resources, Hedge__V1__RunRequest *run,
                    struct err *e);

/* 0 if there is no limit. */
uint64_t plan_memory_limit(const Runtime__V1__LinuxContainerResources *resources);
uint64_t plan_cpu_millis(const Runtime__V1__LinuxContainerResources *resources);

char *plan_absolute(struct pool *pool, const char *container_path);
bool plan_is_image(const Runtime__V1__Mount *mount);

/* Whether kubelet reads the termination message from it. */
bool plan_is_message_file(const struct plan_site *site, const Runtime__V1__Mount *mount);
