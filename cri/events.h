/* GetContainerEvents: ours and containerd's, in one stream. */
#pragma once

#include "cri/pod.h"

#define EVENT(name) RUNTIME__V1__CONTAINER_EVENT_TYPE__CONTAINER_##name##_EVENT

/* `id` is the pod's own or one of its containers'. */
void events_emit(const struct pod *pod, const char *id, Runtime__V1__ContainerEventType type);

cri_handler events_subscribe;
