#include "cri/follow.h"

#include "cri/events.h"
#include "cri/log-file.h"
#include "cri/store.h"
#include "cri/tracker.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/units.h"

enum { MESSAGE_BYTES = 4096, MESSAGE_TIMEOUT_MS = 15000, EXIT_UNKNOWN = 255 };

static int store_mark(struct container *container, struct err *e)
{
    message_free(container->record->log_mark);
    container->record->log_mark = log_file_mark(container->log);
    return store_save_container(container, e);
}

static void complain(const struct container *container, const struct err *failure)
{
    log_error("container %s: %s", container_target(container).text, failure->text);
}

static int open_log(struct container *container, struct err *e)
{
    container->log = log_file_open(container->record->log_path, container->record->log_mark, e);
    return container->log ? 0 : -1;
}

int follow_prepare(struct container *container, struct err *e)
{
    container->record->stage = CONTAINER_STAGE(STARTING);
    return open_log(container, e) < 0 ? -1 : store_mark(container, e);
}

int follow_reopen_log(struct container *container, struct err *e)
{
    if ((!container->log && open_log(container, e) < 0) || store_mark(container, e) < 0 ||
        log_file_reopen(container->log, e) < 0)
        return -1;
    /* The new file is there to stay, and the mark before leads back to the old one. */
    if (store_mark(container, e) < 0)
        complain(container, e);
    return 0;
}

static void fetch_next_message(struct container *container);

static int write_message(const char *path, ProtobufCBinaryData message, struct err *e)
{
    scoped_fd int fd = open(path, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 || write_all(fd, message.data, MIN(message.len, MESSAGE_BYTES)) < 0
               ? err_sys(e, "write %s", path)
               : 0;
}

static void on_message(void *owner, void *answer, const struct err *failure)
{
    struct container *container = owner;
    const Hedge__V1__FileEnd *end = answer;
    const char *path = container->record->config->mounts[container->next_message_mount++]->host_path;
    struct err e;
    if (failure && failure->code == EHOSTDOWN) {
        tracker_retry(container->pod->cri);
        return;
    }
    /* A zone that has ended took the message with it. */
    if (end && end->data.len && write_message(path, end->data, &e) < 0)
        complain(container, &e);
    fetch_next_message(container);
}

static void fetch_next_message(struct container *container)
{
    const Runtime__V1__ContainerConfig *config = container->record->config;
    struct plan_site site = pod_site(container->pod);
    size_t *next = &container->next_message_mount;
    while (*next < config->n_mounts && !plan_is_message_file(&site, config->mounts[*next]))
        ++*next;
    if (*next == config->n_mounts) {
        const Hedge__V1__Exit *exit = container->exit;
        container_mark_exited(container, (int32_t)exit->code, exit->reason, exit->message,
                              (uint64_t)container->record->finished_at);
        return;
    }
    struct target target = container_target(container);
    scoped_pool pool = {0};
    Hedge__V1__ReadFileRequest *request = hedge_new(&pool, read_file_request);
    request->target = target.text;
    request->destination = plan_absolute(&pool, config->mounts[*next]->container_path);
    request->last_bytes = MESSAGE_BYTES;
    struct rpc_target call = on_zones(container->pod->cri, "ReadFile");
    call.timeout_ms = MESSAGE_TIMEOUT_MS;
    rpc_ask(&container->following, call, request, on_message, container);
}

static void take_exit(struct container *container, const Hedge__V1__Exit *exit, uint64_t time)
{
    struct err e;
    rpc_cancel(&container->following);
    if (log_file_finish(container->log, time, &e) < 0)
        complain(container, &e);
    message_free(container->exit);
    container->exit = message_copy(exit);
    container->record->finished_at = (int64_t)time;
    container->next_message_mount = 0;
    fetch_next_message(container);
}

static void on_output(void *owner, const void *message)
{
    struct container *container = owner;
    const Hedge__V1__Output *output = message;
    struct err e;
    if (output->kind_case == HEDGE__V1__OUTPUT__KIND_EXIT) {
        take_exit(container, output->exit, output->time ?: realtime_ns());
    } else if (output->kind_case == HEDGE__V1__OUTPUT__KIND_BATCH) {
        if (log_file_append(container->log, output->batch, &e) < 0)
            complain(container, &e);
        if (log_file_is_mark_due(container->log) && store_mark(container, &e) < 0)
            complain(container, &e);
    }
}

static void on_ended(void *owner, const struct err *failure)
{
    struct container *container = owner;
    if (failure && failure->code == ENOENT) {
        Hedge__V1__Exit lost = HEDGE__V1__EXIT__INIT;
        lost.code = EXIT_UNKNOWN;
        lost.reason = "Unknown";
        lost.message = "it was removed from its zone, or its zone from the node";
        take_exit(container, &lost, realtime_ns());
        return;
    }
    if (failure && failure->code != EHOSTDOWN)
        complain(container, failure);
    tracker_retry(container->pod->cri);
}

void follow_resume(struct container *container)
{
    static const struct rpc_listener listener = {.received = on_output, .ended = on_ended};
    if (container->record->stage != CONTAINER_STAGE(RUNNING) || container->following)
        return;
    struct err e;
    if (!container->log && open_log(container, &e) < 0) {
        /* Its exit must be seen all the same. kubelet asks for a new log when it finds none. */
        complain(container, &e);
        container->log = log_file_new(container->record->log_path, container->record->log_mark);
    }
    struct target target = container_target(container);
    Hedge__V1__AttachRequest attach = HEDGE__V1__ATTACH_REQUEST__INIT;
    attach.target = target.text;
    attach.after_position = log_file_position(container->log);
    Hedge__V1__Input first = HEDGE__V1__INPUT__INIT;
    first.kind_case = HEDGE__V1__INPUT__KIND_ATTACH;
    first.attach = &attach;
    rpc_open(&container->following, on_zones(container->pod->cri, "Attach"), &first, false, &listener,
             container);
}

void follow_started(struct container *container, const Hedge__V1__Identity *identity, uint64_t time)
{
    scoped_free char *request_path = container_request_path(container);
    unlink(request_path);
    container->is_being_started = false;
    container->record->stage = CONTAINER_STAGE(RUNNING);
    container->record->started_at = (int64_t)time;
    container->record->identity = identity ? message_copy(identity) : NULL;
    store_note_container(container);
    events_emit(container->pod, container->record->id, EVENT(STARTED));
    follow_resume(container);
}
