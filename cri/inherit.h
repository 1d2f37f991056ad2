/* A pod that has taken another's zone over finds its containers running. kubelet does not know that, and asks
 * for them. */
#pragma once

#include "cri/pod.h"

/* A zone that was taken over is kept this long without a pod, for kubelet to ask for it again. */
#define HEIR_PATIENCE_NS (600 * NS_PER_S)

void inherit_containers(struct pod *pod, const Hedge__V1__Zone *zone);

/* Turns `run` into the joining of such a container, if there is one. */
int inherit_container(const struct pod *pod, const Runtime__V1__ContainerMetadata *wanted,
                      Hedge__V1__RunRequest *run, struct err *e);
