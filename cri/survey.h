/* Figures for a call: zoned's usage and containerd's answer to the same request, asked for side by side. One
 * error would fail kubelet's whole summary, so a server that does not answer is left out. */
#pragma once

#include "cri/pod.h"

struct survey {
    struct cri *cri;
    struct rpc_call *call;
    void *request;
    Hedge__V1__UsageList *usage; /* either may be NULL */
    void *theirs;

    void (*reply)(struct survey *survey);
    unsigned awaited;
};

void survey_start(struct cri *cri, struct rpc_call *call, const void *request, bool with_containerd,
                  void (*reply)(struct survey *survey));

/* NULL for a pod whose zone does not run. */
Runtime__V1__PodSandboxStats *survey_pod(struct pool *pool, const struct survey *survey, struct pod *pod);

/* Only the attributes of one that does not run, and no CPU or memory until its zone has reported on it. */
Runtime__V1__ContainerStats *survey_container(struct pool *pool, const struct survey *survey,
                                              struct container *container);
