/* The pods that run in zones, and their containers. Lists and statuses are answered from these alone. */
#pragma once

#include "cri/cri.h"
#include "cri/plan/plan.h"
#include "cri/probe-memory.h"
#include "proto/cri-store.pb-c.h"

#define POD_STAGE(name) HEDGE__CRI__POD__STAGE__##name
#define CONTAINER_STAGE(name) HEDGE__CRI__CONTAINER__STAGE__##name

/* The last two readings of a CPU's time, for its rate. */
struct cpu_rate {
    uint64_t time, used_ns, nano_cores;
};

struct container {
    TAILQ_ENTRY(container) siblings;
    struct pod *pod;
    Hedge__Cri__Container *record;

    bool is_being_started; /* by this zone-cri, which will hear how it went */
    bool is_in_doubt;      /* tracker.c is asking zoned whether it was started */
    struct log_file *log;  /* until it has exited */
    struct rpc_request *following;
    Hedge__V1__Exit *exit; /* while its termination messages are fetched */
    size_t next_message_mount;
    struct probe_memory probes;
    struct cpu_rate rate;
};

struct pod {
    TAILQ_ENTRY(pod) siblings;
    struct cri *cri;
    Hedge__Cri__Pod *record;
    TAILQ_HEAD(, container) containers;

    bool is_being_created; /* it is neither stored nor shown yet */
    bool needed_kernel;    /* which had to be pulled */
    bool is_in_doubt;      /* tracker.c is asking zoned about its zone */
    bool is_quarantined;
    bool is_quarantine_in_doubt; /* until an event, which is newer than any list under way */
    bool was_cut_short;          /* its zone stopped before we heard that it had started */
    struct cpu_rate rate;
};

/* These take over the record, and list it without storing it. */
struct pod *pod_new(struct cri *cri, Hedge__Cri__Pod *record);
struct container *container_new(struct pod *pod, Hedge__Cri__Container *record);

/* Forgets it for good, a pod with its containers. */
void pod_delete(struct pod *pod);
void container_delete(struct container *container);

/* By its id, or by at least the first 8 characters of that, as crictl shows it. */
struct pod *pod_find(const struct cri *cri, const char *id);
struct container *container_find(const struct cri *cri, const char *id);
bool id_is_meant(const char *id, const char *given);

/* Whether it has the form of our ids, which containerd's have not. */
bool id_is_ours(const char *id);

void pod_mark_quarantined(struct pod *pod, bool is_quarantined);

/* Its zone has stopped or gone. */
void pod_mark_stopped(struct pod *pod);
void container_mark_exited(struct container *container, int32_t code, const char *reason, const char *message,
                           uint64_t time);

/* Its start came to nothing, and may be asked for again. */
void container_mark_unstarted(struct container *container);

bool container_may_run(const struct container *container); /* it is starting or running */
int container_check_running(const struct container *container, struct err *e);

/* NULL if it was given none. */
const Runtime__V1__LinuxContainerResources *container_resources(const struct container *container);

struct plan_site pod_site(const struct pod *pod);

/* As zoned's API names it. */
struct target {
    char text[128];
};
struct target container_target(const struct container *container);

/* The file with its RunRequest, until it is started. The caller frees the path. */
char *container_request_path(const struct container *container);

/* Answers the call, with an empty message, once nothing under that id of a pod or container is running. */
void reply_when_stopped(struct cri *cri, struct rpc_call *call, const char *id);
