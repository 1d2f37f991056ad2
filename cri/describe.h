/* Pods and containers in the CRI's terms. The results are in the pool, and point into the records. */
#pragma once

#include "cri/pod.h"

Runtime__V1__PodSandbox *describe_pod(struct pool *pool, const struct pod *pod);
Runtime__V1__PodSandboxStatus *describe_pod_status(struct pool *pool, const struct pod *pod);
Runtime__V1__Container *describe_container(struct pool *pool, const struct container *container);
Runtime__V1__ContainerStatus *describe_container_status(struct pool *pool, const struct container *container);

/* The parts of a filter. An empty id selects all. `labels` and `selector` are maps of strings. */
bool filter_takes_id(const char *wanted, const char *id);
bool filter_takes_labels(const void *selector, size_t selector_count, const void *labels, size_t label_count);
#define filter_takes_labels_of(filter, message) \
    filter_takes_labels((filter)->label_selector, (filter)->n_label_selector, (message)->labels, \
                        (message)->n_labels)
