/* A container's life, from its start on. */
#include <string.h>

#include "cri/calls.h"
#include "cri/describe.h"
#include "cri/follow.h"
#include "cri/resize.h"
#include "cri/store.h"
#include "cri/tracker.h"
#include "lib/file.h"
#include "lib/message.h"
#include "lib/rpc-common.h"
#include "lib/units.h"

enum { EXIT_START_ERROR = 128 };

static struct errand *errand_for(struct container *container, struct rpc_call *call, const void *request)
{
    return errand_new(container->pod->cri, call, container->record->id, request);
}

static void fail_start(struct container *container, struct rpc_call *call, const struct err *failure)
{
    container_mark_exited(container, EXIT_START_ERROR, "StartError", failure->text, realtime_ns());
    rpc_finish(call, failure);
}

static void on_started(void *owner, void *answer, const struct err *failure)
{
    scoped_errand *errand = owner;
    struct container *container = container_find(errand->cri, errand->id);
    const Hedge__V1__Output *output = answer;
    struct err e;
    if (!container) {
        rpc_refuse(errand->call, ENOENT, "the container was removed while it was starting");
    } else if (failure && failure->code == EHOSTDOWN) {
        container->is_being_started = false;
        tracker_retry(errand->cri);
        rpc_finish(errand->call, failure);
    } else if (failure) {
        fail_start(container, errand->call, failure);
    } else if (output->kind_case == HEDGE__V1__OUTPUT__KIND_STARTED) {
        follow_started(container, output->started->identity, output->time ?: realtime_ns());
        rpc_reply_empty(errand->call);
    } else {
        bool has_exit = output->kind_case == HEDGE__V1__OUTPUT__KIND_EXIT;
        err_record(&e, EIO, "%s", has_exit ? output->exit->message : "its image has been removed");
        fail_start(container, errand->call, &e);
    }
}

static Hedge__V1__RunRequest *kept_request(const struct container *container, struct err *e)
{
    scoped_free char *path = container_request_path(container);
    size_t size = 0;
    scoped_free char *packed = file_read(AT_FDCWD, path, RPC_MESSAGE_MAX, &size, e);
    Hedge__V1__RunRequest *run =
        packed ? hedge__v1__run_request__unpack(NULL, size, (uint8_t *)packed) : NULL;
    if (packed && !run)
        err_record(e, EBADMSG, "%s is damaged", path);
    return run;
}

void container_start(struct rpc_call *call, const void *request, struct container *container)
{
    if (container->record->stage != CONTAINER_STAGE(CREATED)) {
        rpc_refuse(call, EBUSY, "container %s has been started before", container->record->id);
        return;
    }
    if (resize_to_fit(container, container_resources(container), call, request, container_start))
        return;
    struct err e;
    scoped_message Hedge__V1__RunRequest *run = kept_request(container, &e);
    if (!run || follow_prepare(container, &e) < 0) {
        fail_start(container, call, &e);
        return;
    }
    /* Its limits may have been changed since. */
    scoped_pool pool = {0};
    struct plan_site site = pod_site(container->pod);
    Hedge__V1__RunRequest current = *run;
    Hedge__V1__Confinement confinement = *run->confinement;
    current.confinement = &confinement;
    if (plan_add_limits(&pool, &site, container_resources(container), &current, &e) < 0) {
        fail_start(container, call, &e);
        return;
    }
    Hedge__V1__Input first = HEDGE__V1__INPUT__INIT;
    first.kind_case = HEDGE__V1__INPUT__KIND_RUN;
    first.run = &current;
    container->is_being_started = true;
    container->is_in_doubt = false;
    rpc_ask(NULL, on_zones(container->pod->cri, "Run"), &first, on_started,
            errand_for(container, call, NULL));
}

static void on_stopped(void *owner, void *answer, const struct err *failure)
{
    (void)answer;
    scoped_errand *errand = owner;
    if (!errand_fail_unless_gone(errand, failure))
        reply_when_stopped(errand->cri, errand->call, errand->id);
}

void container_stop(struct rpc_call *call, const void *message, struct container *container)
{
    const Runtime__V1__StopContainerRequest *request = message;
    if (!container_may_run(container)) {
        rpc_reply_empty(call);
        return;
    }
    struct target target = container_target(container);
    Hedge__V1__StopRequest stop = HEDGE__V1__STOP_REQUEST__INIT;
    stop.target = target.text;
    stop.grace_ms = (uint32_t)MIN(MAX(request->timeout, 0), UINT32_MAX / 1000) * 1000;
    rpc_ask(NULL, on_zones(container->pod->cri, "Stop"), &stop, on_stopped,
            errand_for(container, call, NULL));
}

static void on_removed(void *owner, void *answer, const struct err *failure)
{
    (void)answer;
    scoped_errand *errand = owner;
    struct container *container = container_find(errand->cri, errand->id);
    if (errand_fail_unless_gone(errand, failure))
        return;
    if (container)
        container_delete(container);
    rpc_reply_empty(errand->call);
}

void container_remove(struct rpc_call *call, const void *request, struct container *container)
{
    (void)request;
    struct target target = container_target(container);
    Hedge__V1__RemoveRequest remove = HEDGE__V1__REMOVE_REQUEST__INIT;
    remove.target = target.text;
    remove.force = true;
    rpc_ask(NULL, on_zones(container->pod->cri, "Remove"), &remove, on_removed,
            errand_for(container, call, NULL));
}

void container_status(struct rpc_call *call, const void *request, struct container *container)
{
    (void)request;
    scoped_pool pool = {0};
    Runtime__V1__ContainerStatusResponse *response = cri_new(&pool, container_status_response);
    response->status = describe_container_status(&pool, container);
    rpc_reply(call, response);
}

/* kubelet reads back from the status what a resize has come to. */
static void record_resources(struct container *container, const Runtime__V1__LinuxContainerResources *changed)
{
    Runtime__V1__ContainerConfig *config = container->record->config;
    config->linux =
        config->linux
            ?: message_copy(&(Runtime__V1__LinuxContainerConfig)RUNTIME__V1__LINUX_CONTAINER_CONFIG__INIT);
    Runtime__V1__LinuxContainerResources *resources = config->linux->resources =
        config->linux->resources ?: message_copy(changed);
    resources->cpu_period = changed->cpu_period ?: resources->cpu_period;
    resources->cpu_quota = changed->cpu_quota ?: resources->cpu_quota;
    resources->cpu_shares = changed->cpu_shares ?: resources->cpu_shares;
    resources->memory_limit_in_bytes = changed->memory_limit_in_bytes ?: resources->memory_limit_in_bytes;
    if (changed->n_unified) {
        scoped_message Runtime__V1__LinuxContainerResources *spare = message_copy(changed);
        Runtime__V1__LinuxContainerResources before = *resources;
        share(resources, spare, unified);
        share(spare, &before, unified);
    }
    store_note_container(container);
}

static void on_updated(void *owner, void *answer, const struct err *failure)
{
    (void)answer;
    scoped_errand *errand = owner;
    struct container *container = container_find(errand->cri, errand->id);
    if (failure) {
        rpc_finish(errand->call, failure);
        return;
    }
    if (container)
        record_resources(container, errand->request);
    rpc_reply_empty(errand->call);
}

/* A zone that an annotation has sized stays so. */
static int check_room(const struct pod *pod, const Runtime__V1__LinuxContainerResources *wanted,
                      struct err *e)
{
    const Runtime__V1__LinuxPodSandboxConfig *linux = pod->record->config->linux;
    uint64_t most = pod->record->memory_bytes;
    if (plan_memory_limit(wanted) <= most || (linux && plan_memory_limit(linux->resources)))
        return 0;
    return err_set(e, ENOTSUP,
                   "its zone cannot grow past %s, which is its annotation or all that the node has",
                   size_format(most).text);
}

void container_update(struct rpc_call *call, const void *message, struct container *container)
{
    const Runtime__V1__UpdateContainerResourcesRequest *request = message;
    struct plan_site site = pod_site(container->pod);
    scoped_pool pool = {0};
    const Runtime__V1__LinuxContainerResources *wanted =
        request->linux ?: cri_new(&pool, linux_container_resources);
    struct err e;
    Hedge__V1__UpdateRequest *update = plan_limits(&pool, &site, wanted, &e);
    if (update && resize_to_fit(container, wanted, call, message, container_update))
        return;
    if (!update || check_room(container->pod, wanted, &e) < 0) {
        rpc_finish(call, &e);
    } else if (!container_may_run(container)) {
        record_resources(container, wanted);
        rpc_reply_empty(call);
    } else {
        struct target target = container_target(container);
        update->target = target.text;
        rpc_ask(NULL, on_zones(container->pod->cri, "Update"), update, on_updated,
                errand_for(container, call, wanted));
    }
}

void container_reopen_log(struct rpc_call *call, const void *request, struct container *container)
{
    (void)request;
    struct err e;
    if (container_check_running(container, &e) < 0 || follow_reopen_log(container, &e) < 0)
        rpc_finish(call, &e);
    else
        rpc_reply_empty(call);
}

static void on_checkpointed(void *call, void *answer, const struct err *failure)
{
    (void)answer;
    if (failure)
        rpc_finish(call, failure);
    else
        rpc_reply_empty(call);
}

/* A container cannot be had without its pod's kernel, so the archive is of the whole zone. */
void container_checkpoint(struct rpc_call *call, const void *message, struct container *container)
{
    const Runtime__V1__CheckpointContainerRequest *request = message;
    struct err e;
    if (container_check_running(container, &e) < 0 ||
        (!*request->location && err_set(&e, EINVAL, "the checkpoint has no location"))) {
        rpc_finish(call, &e);
        return;
    }
    struct target zone = container_target(container);
    *strchrnul(zone.text, '/') = '\0';
    Hedge__V1__CheckpointRequest wanted = HEDGE__V1__CHECKPOINT_REQUEST__INIT;
    wanted.zone = zone.text, wanted.path = request->location;
    struct rpc_target target = on_zones(container->pod->cri, "Checkpoint");
    target.timeout_ms = (uint64_t)MIN(MAX(request->timeout, 0), INT32_MAX) * 1000;
    rpc_ask(NULL, target, &wanted, on_checkpointed, call);
}
