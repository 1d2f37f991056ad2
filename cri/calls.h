/* The RuntimeService. service.c sends each call that names a pod or container of ours to its handler here,
 * and the others to containerd. */
#pragma once

#include "cri/pod.h"

void runtime_serve(struct cri *cri, struct rpc_server *server);

typedef void pod_handler(struct rpc_call *call, const void *request, struct pod *pod);
typedef void container_handler(struct rpc_call *call, const void *request, struct container *container);

/* sandbox-calls.c */
cri_handler sandbox_run;
pod_handler sandbox_stop, sandbox_remove, sandbox_status;

/* resize.c */
pod_handler sandbox_update;

/* container-create.c; the first is for a pod of containerd's */
cri_handler container_create_elsewhere;
pod_handler container_create;

/* container-calls.c */
container_handler container_start, container_stop, container_remove, container_status, container_update,
    container_reopen_log, container_checkpoint;

/* exec.c */
container_handler exec_sync, exec_url, attach_url;
pod_handler port_forward_url;

/* lists.c */
cri_handler list_pods, list_containers, list_forward_run;

/* stats.c, metrics.c */
cri_handler stats_list_containers, stats_list_pods, metrics_describe, metrics_list;
container_handler stats_of_container;
pod_handler stats_of_pod;

/* status.c */
cri_handler runtime_version, runtime_status;

/* A call that waits for another server. Its pod or container may go meanwhile, so it keeps only the id. */
struct errand {
    struct cri *cri;
    struct rpc_call *call;
    char *id;
    void *request; /* a copy, or NULL */
    size_t step;
};
never_null struct errand *errand_new(struct cri *cri, struct rpc_call *call, const char *id,
                                     const void *request);
void errand_free(struct errand **errand);
#define scoped_errand scoped(errand_free) struct errand

/* For stopping and removing, which are done if zoned knows no such thing. Returns whether it ended the call.
 */
bool errand_fail_unless_gone(const struct errand *errand, const struct err *failure);
