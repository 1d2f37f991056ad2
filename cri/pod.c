#include "cri/pod.h"

#include <stdio.h>

#include "cri/accounting.h"
#include "cri/events.h"
#include "cri/log-file.h"
#include "cri/store.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/uuid.h"

enum { SHORT_ID_LEAST = 8 };

struct waiter {
    LIST_ENTRY(waiter) siblings;
    struct rpc_call *call;
    char *id;
};

bool container_may_run(const struct container *container)
{
    return container->record->stage == CONTAINER_STAGE(RUNNING) ||
           container->record->stage == CONTAINER_STAGE(STARTING);
}

static bool has_stopped(const struct cri *cri, const char *id)
{
    const struct pod *pod = pod_find(cri, id);
    const struct container *container = pod ? NULL : container_find(cri, id);
    if (!pod)
        return !container || !container_may_run(container);
    TAILQ_FOREACH (container, &pod->containers, siblings)
        if (container_may_run(container))
            return false;
    return true;
}

static void waiter_end(void *owner)
{
    scoped_free struct waiter *waiter = owner;
    rpc_reply_empty(waiter->call);
    LIST_REMOVE(waiter, siblings);
    free(waiter->id);
}

static void wake_waiters(struct cri *cri)
{
    for (struct waiter *waiter = LIST_FIRST(&cri->waiters), *next; waiter; waiter = next) {
        next = LIST_NEXT(waiter, siblings);
        if (has_stopped(cri, waiter->id))
            waiter_end(waiter);
    }
}

void reply_when_stopped(struct cri *cri, struct rpc_call *call, const char *id)
{
    static const struct rpc_observer observer = {.cancelled = waiter_end};
    struct waiter *waiter = xcalloc(1, sizeof *waiter);
    *waiter = (struct waiter){.call = call, .id = xstrdup(id)};
    LIST_INSERT_HEAD(&cri->waiters, waiter, siblings);
    rpc_observe(call, &observer, waiter);
    wake_waiters(cri);
}

struct pod *pod_new(struct cri *cri, Hedge__Cri__Pod *record)
{
    struct pod *pod = xcalloc(1, sizeof *pod);
    *pod = (struct pod){.cri = cri, .record = record};
    TAILQ_INIT(&pod->containers);
    TAILQ_INSERT_TAIL(&cri->pods, pod, siblings);
    return pod;
}

struct container *container_new(struct pod *pod, Hedge__Cri__Container *record)
{
    struct container *container = xcalloc(1, sizeof *container);
    *container = (struct container){.pod = pod, .record = record};
    TAILQ_INSERT_TAIL(&pod->containers, container, siblings);
    return container;
}

static void release(struct container *container)
{
    scoped_free char *request_path = container_request_path(container);
    unlink(request_path);
    rpc_cancel(&container->following);
    log_file_close(&container->log);
    message_free(pointer_take(container->exit));
    container->is_being_started = false;
}

void container_delete(struct container *container)
{
    struct pod *pod = container->pod;
    release(container);
    store_delete_container(container);
    TAILQ_REMOVE(&pod->containers, container, siblings);
    events_emit(pod, container->record->id, EVENT(DELETED));
    message_free(container->record);
    free(container);
    wake_waiters(pod->cri);
}

void pod_delete(struct pod *pod)
{
    for (struct container *container = TAILQ_FIRST(&pod->containers), *next; container; container = next) {
        next = TAILQ_NEXT(container, siblings);
        container_delete(container);
    }
    store_delete_pod(pod);
    if (!pod->is_being_created)
        events_emit(pod, pod->record->id, EVENT(DELETED));
    TAILQ_REMOVE(&pod->cri->pods, pod, siblings);
    message_free(pod->record);
    free(pod);
}

bool id_is_meant(const char *id, const char *given)
{
    return text_after(id, given) && strlen(given) >= SHORT_ID_LEAST;
}

bool id_is_ours(const char *id)
{
    return uuid_read(id, &(struct uuid){0});
}

struct pod *pod_find(const struct cri *cri, const char *id)
{
    struct pod *pod = NULL;
    TAILQ_FOREACH (pod, &cri->pods, siblings)
        if (id_is_meant(pod->record->id, id))
            break;
    return pod;
}

struct container *container_find(const struct cri *cri, const char *id)
{
    const struct pod *pod = NULL;
    struct container *container = NULL;
    TAILQ_FOREACH (pod, &cri->pods, siblings)
        TAILQ_FOREACH (container, &pod->containers, siblings)
            if (id_is_meant(container->record->id, id))
                return container;
    return NULL;
}

void pod_mark_quarantined(struct pod *pod, bool is_quarantined)
{
    if (pod->is_quarantined == is_quarantined || pod->record->stage != POD_STAGE(READY))
        return;
    pod->is_quarantined = is_quarantined;
    if (!pod->is_being_created)
        events_emit(pod, pod->record->id, is_quarantined ? EVENT(STOPPED) : EVENT(STARTED));
}

void pod_mark_stopped(struct pod *pod)
{
    Hedge__Cri__Pod *record = pod->record;
    pod->is_quarantined = false;
    if (record->stage != POD_STAGE(READY))
        return;
    record->stage = POD_STAGE(STOPPED);
    while (record->n_addresses)
        free(record->addresses[--record->n_addresses]);
    store_note_pod(pod);
    events_emit(pod, record->id, EVENT(STOPPED));
}

void container_mark_exited(struct container *container, int32_t code, const char *reason, const char *message,
                           uint64_t time)
{
    Hedge__Cri__Container *record = container->record;
    record->stage = CONTAINER_STAGE(EXITED);
    record->exit_code = code;
    record->finished_at = MAX((int64_t)time, record->started_at);
    message_set_text(&record->reason, reason);
    message_set_text(&record->message, message);
    /* kubelet cannot read a status with broken UTF-8, which a text that was cut short may have. */
    text_make_printable(record->message);
    message_free(pointer_take(record->log_mark));
    store_note_container(container);
    release(container);
    events_emit(container->pod, record->id, EVENT(STOPPED));
    wake_waiters(container->pod->cri);
}

void container_mark_unstarted(struct container *container)
{
    container->record->stage = CONTAINER_STAGE(CREATED);
    log_file_close(&container->log);
    store_note_container(container);
    wake_waiters(container->pod->cri);
}

int container_check_running(const struct container *container, struct err *e)
{
    return container->record->stage == CONTAINER_STAGE(RUNNING)
               ? 0
               : err_set(e, ESRCH, "container %s is not running", container->record->id);
}

const Runtime__V1__LinuxContainerResources *container_resources(const struct container *container)
{
    return container->record->config->linux ? container->record->config->linux->resources : NULL;
}

struct plan_site pod_site(const struct pod *pod)
{
    const Hedge__Cri__Pod *record = pod->record;
    const Runtime__V1__LinuxPodSandboxConfig *linux = record->config->linux;
    const Runtime__V1__LinuxSandboxSecurityContext *security = linux ? linux->security_context : NULL;
    return (struct plan_site){pod->cri->settings,
                              record->id,
                              record->config->metadata->uid,
                              record->memory_bytes,
                              record->cpu_millis,
                              accounting_node_memory(pod->cri),
                              .namespaces = security ? security->namespace_options : NULL};
}

struct target container_target(const struct container *container)
{
    struct target target;
    snprintf(target.text, sizeof target.text, "%s/%s", container->pod->record->id, container->record->name);
    return target;
}

char *container_request_path(const struct container *container)
{
    return xasprintf("%s/cri/%s", container->pod->cri->settings->runtime_directory, container->record->id);
}
