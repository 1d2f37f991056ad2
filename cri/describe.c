#include "cri/describe.h"

#include "lib/text.h"

static Runtime__V1__PodSandboxState pod_state(const struct pod *pod)
{
    return pod->record->stage == POD_STAGE(READY) && !pod->is_quarantined
               ? RUNTIME__V1__POD_SANDBOX_STATE__SANDBOX_READY
               : RUNTIME__V1__POD_SANDBOX_STATE__SANDBOX_NOTREADY;
}

static Runtime__V1__ContainerState container_state(const struct container *container)
{
    switch (container->record->stage) {
    case CONTAINER_STAGE(RUNNING):
        /* kubelet takes a pod's readiness from its containers alone, and "exited" or "unknown" for their end.
         */
        return container->pod->is_quarantined ? RUNTIME__V1__CONTAINER_STATE__CONTAINER_CREATED
                                              : RUNTIME__V1__CONTAINER_STATE__CONTAINER_RUNNING;
    case CONTAINER_STAGE(EXITED):
        return RUNTIME__V1__CONTAINER_STATE__CONTAINER_EXITED;
    default:
        return RUNTIME__V1__CONTAINER_STATE__CONTAINER_CREATED;
    }
}

/* What a list's entry and a status have in common. */
#define fill_basics(to, record) \
    ((to)->id = (record)->id, (to)->metadata = (record)->config->metadata, \
     (to)->created_at = (record)->created_at, share(to, (record)->config, labels), \
     share(to, (record)->config, annotations))

Runtime__V1__PodSandbox *describe_pod(struct pool *pool, const struct pod *pod)
{
    Runtime__V1__PodSandbox *entry = cri_new(pool, pod_sandbox);
    fill_basics(entry, pod->record);
    entry->state = pod_state(pod);
    entry->runtime_handler = pod->record->handler;
    return entry;
}

Runtime__V1__PodSandboxStatus *describe_pod_status(struct pool *pool, const struct pod *pod)
{
    const Hedge__Cri__Pod *record = pod->record;
    Runtime__V1__PodSandboxStatus *status = cri_new(pool, pod_sandbox_status);
    fill_basics(status, record);
    status->state = pod_state(pod);
    status->runtime_handler = record->handler;

    status->network = cri_new(pool, pod_sandbox_network_status);
    if (record->n_addresses)
        status->network->ip = record->addresses[0];
    for (size_t i = 1; i < record->n_addresses; i++) {
        Runtime__V1__PodIP *additional = cri_new(pool, pod_ip);
        additional->ip = record->addresses[i];
        pool_append(pool, status->network, additional_ips, additional);
    }
    status->linux = cri_new(pool, linux_pod_sandbox_status);
    status->linux->namespaces = cri_new(pool, namespace);
    if (record->config->linux && record->config->linux->security_context)
        status->linux->namespaces->options = record->config->linux->security_context->namespace_options;
    return status;
}

Runtime__V1__Container *describe_container(struct pool *pool, const struct container *container)
{
    const Hedge__Cri__Container *record = container->record;
    Runtime__V1__Container *entry = cri_new(pool, container);
    fill_basics(entry, record);
    entry->state = container_state(container);
    entry->pod_sandbox_id = container->pod->record->id;
    entry->image = record->config->image;
    entry->image_ref = entry->image_id = record->image_id;
    return entry;
}

static Runtime__V1__ContainerUser *describe_user(struct pool *pool, const Hedge__V1__Identity *identity)
{
    Runtime__V1__ContainerUser *user = cri_new(pool, container_user);
    user->linux = cri_new(pool, linux_container_user);
    user->linux->uid = identity->uid;
    user->linux->gid = identity->gid;
    for (size_t i = 0; i < identity->n_groups; i++)
        pool_append(pool, user->linux, supplemental_groups, identity->groups[i]);
    return user;
}

Runtime__V1__ContainerStatus *describe_container_status(struct pool *pool, const struct container *container)
{
    const Hedge__Cri__Container *record = container->record;
    Runtime__V1__ContainerStatus *status = cri_new(pool, container_status);
    fill_basics(status, record);
    status->state = container_state(container);
    status->started_at = record->started_at;
    status->finished_at = record->finished_at;
    status->exit_code = record->exit_code;
    status->reason = record->reason;
    status->message = record->message;
    status->image = cri_new(pool, image_spec);
    status->image->image = record->image_tag;
    status->image->user_specified_image = record->config->image->user_specified_image;
    status->image_ref = record->image_digest;
    status->image_id = record->image_id;
    share(status, record->config, mounts);
    status->log_path = record->log_path;
    status->user = record->identity ? describe_user(pool, record->identity) : NULL;
    status->stop_signal = record->config->stop_signal;
    if (record->config->linux && record->config->linux->resources) {
        status->resources = cri_new(pool, container_resources);
        status->resources->linux = record->config->linux->resources;
    }
    return status;
}

bool filter_takes_id(const char *wanted, const char *id)
{
    return !*wanted || id_is_meant(id, wanted);
}

bool filter_takes_labels(const void *selector, size_t selector_count, const void *labels, size_t label_count)
{
    const Runtime__V1__Container__LabelsEntry *const *wanted = selector, *const *present = labels;
    for (size_t i = 0; i < selector_count; i++) {
        size_t at = 0;
        while (at < label_count && !text_equal(present[at]->key, wanted[i]->key))
            at++;
        if (at == label_count || !text_equal(present[at]->value, wanted[i]->value))
            return false;
    }
    return true;
}
