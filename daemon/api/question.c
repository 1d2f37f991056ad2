#include "daemon/api/question.h"

#include "daemon/create.h"
#include "daemon/lookup.h"
#include "daemon/records.h"
#include "daemon/request.h"
#include "daemon/resources/resources.h"
#include "daemon/volume/volumes.h"
#include "daemon/warden-link.h"
#include "lib/message.h"
#include "lib/text.h"

enum { ANSWER_TIMEOUT_MS = 30000 };
#define FILE_END_MAX (64 * KIB)

struct question {
    struct rpc_call *call;
    struct container *container;
    const char *action;                                                              /* for errors */
    void (*answered)(struct question *question, const Hedge__Idm__FromZone *answer); /* ends the call */
    bool moot_once_stopped;
    Hedge__Idm__UpdateContainer update;
    uint64_t memory_request;
    uint32_t last_bytes;

    struct connection *to_zone;
    struct timer *deadline;
};

static void question_free(struct question *question)
{
    connection_close(&question->to_zone);
    timer_cancel(&question->deadline);
    container_unref(question->container);
    free(question);
}

static void question_fail(struct question *question, int code, const char *why)
{
    const struct container *container = question->container;
    rpc_refuse(question->call, code, "%s %s/%s: %s", question->action, container->zone->info->name,
               container->info->name, why);
    question_free(question);
}

static void reply_empty(struct question *question, const Hedge__Idm__FromZone *answer)
{
    (void)answer;
    rpc_reply_empty(question->call);
}

static void on_answer(void *owner, const void *message)
{
    struct question *question = owner;
    const Hedge__Idm__FromZone *answer = warden_answer(message);
    if (answer->kind_case == FROM_ZONE(FAILURE)) {
        question_fail(question, EIO, answer->failure->text);
        return;
    }
    question->answered(question, answer);
    question_free(question);
}

static void on_lost(void *owner)
{
    struct question *question = owner;
    if (zone_is_live(question->container->zone)) {
        question_fail(question, EIO, "the zone's warden ended before the zone had answered");
    } else if (!question->moot_once_stopped) {
        question_fail(question, ESRCH, "the zone has stopped");
    } else {
        reply_empty(question, NULL);
        question_free(question);
    }
}

static void on_deadline(void *owner)
{
    question_fail(owner, ETIMEDOUT, "the zone does not answer");
}

/* It goes on if its client leaves, so that what the zone has done is recorded. */
static void ask(struct question start, const Hedge__Idm__ToZone *request)
{
    static const struct connection_observer observer = {.received = on_answer, .lost = on_lost};
    struct question *question = xmemdup(&start, sizeof start);
    struct zone *zone = container_ref(question->container)->zone;
    struct err e;
    timer_set(&question->deadline, zone->zoned->loop, ANSWER_TIMEOUT_MS, on_deadline, question);
    question->to_zone = warden_call(zone, request, &observer, question, &e);
    if (!question->to_zone)
        question_fail(question, e.code, e.text);
}

void question_signal(struct rpc_call *call, struct container *container, uint32_t number)
{
    Hedge__Idm__SignalContainer signal = HEDGE__IDM__SIGNAL_CONTAINER__INIT;
    signal.container = container->number;
    signal.signal = number;
    ask((struct question){call, container, "signal", reply_empty, .moot_once_stopped = true},
        to_zone(SIGNAL, .signal = &signal));
}

static void on_updated(struct question *question, const Hedge__Idm__FromZone *answer)
{
    const Hedge__Idm__UpdateContainer *update = &question->update;
    Hedge__V1__Container *info = question->container->info;
    info->memory_limit = update->memory_limit ?: info->memory_limit;
    info->cpu_limit_millis = update->cpu_limit_millis ?: info->cpu_limit_millis;
    info->memory_request_bytes = question->memory_request ?: info->memory_request_bytes;
    zone_changed(question->container->zone);
    if (info->confinement && update->cpu_weight)
        info->confinement->cpu_weight = update->cpu_weight;
    if (!question->container->gone)
        records_note_container(question->container);
    reply_empty(question, answer);
}

void api_update(struct rpc_call *call, const void *message, void *service)
{
    const Hedge__V1__UpdateRequest *request = message;
    struct err e;
    struct container *container = lookup_container(service, request->target, &e);
    if (!container || container_check_running(container, &e) < 0 ||
        create_check_limits(container->zone, request->memory_bytes, request->cpu_millis, &e) < 0 ||
        resources_check_request(container->zone,
                                request->memory_request_bytes -
                                    MIN(container->info->memory_request_bytes, request->memory_request_bytes),
                                &e) < 0 ||
        request_check_cpu_weight(request->cpu_weight, &e) < 0 ||
        request_check_cgroup_settings(request->cgroup_settings, request->n_cgroup_settings, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    Hedge__Idm__UpdateContainer update = HEDGE__IDM__UPDATE_CONTAINER__INIT;
    update.container = container->number;
    update.memory_limit = request->memory_bytes;
    update.cpu_limit_millis = request->cpu_millis;
    update.cpu_weight = request->cpu_weight;
    struct question question = {
        call,       container,        "update",
        on_updated, .update = update, .memory_request = request->memory_request_bytes};
    /* These do not outlast the request. */
    update.cgroup_settings = request->cgroup_settings, update.n_cgroup_settings = request->n_cgroup_settings;
    ask(question, to_zone(UPDATE, .update = &update));
}

static void on_file_read(struct question *question, const Hedge__Idm__FromZone *answer)
{
    if (answer->kind_case != FROM_ZONE(OUTPUT) || answer->output.len > question->last_bytes) {
        rpc_refuse(question->call, EIO, "the zone's answer made no sense");
        return;
    }
    Hedge__V1__FileEnd end = HEDGE__V1__FILE_END__INIT;
    end.data = answer->output;
    rpc_reply(question->call, &end);
}

static const Hedge__V1__Mount *find_copy(const struct container *container, const char *destination,
                                         struct err *e)
{
    const Hedge__V1__Container *info = container->info;
    for (size_t i = 0; i < info->n_mounts; i++)
        if (text_equal(info->mounts[i]->destination, destination) &&
            info->mounts[i]->volume->kind == VOLUME_KIND(COPY))
            return info->mounts[i];
    err_record(e, ENOENT, "container %s/%s has no COPY mounted at %.200s", container->zone->info->name,
               info->name, destination);
    return NULL;
}

void api_read_file(struct rpc_call *call, const void *message, void *service)
{
    const Hedge__V1__ReadFileRequest *request = message;
    if (request->last_bytes > FILE_END_MAX) {
        rpc_refuse(call, E2BIG, "at most the last 64 KiB of a file can be read");
        return;
    }
    struct err e;
    struct container *container = lookup_container(service, request->target, &e);
    const Hedge__V1__Mount *copy = container ? find_copy(container, request->destination, &e) : NULL;
    if (!copy || zone_check_running(container->zone, &e) < 0 ||
        (!container->info->started_at && container_check_running(container, &e) < 0)) {
        rpc_finish(call, &e);
        return;
    }
    scoped_message Hedge__Idm__Mount *mount = volumes_mount_for_zone(container->zone, copy);
    Hedge__Idm__ReadFile read = HEDGE__IDM__READ_FILE__INIT;
    read.volume = mount->volume;
    read.path = mount->sub_path;
    read.last_bytes = request->last_bytes;
    ask((struct question){call, container, "read a file of", on_file_read, .last_bytes = read.last_bytes},
        to_zone(READ_FILE, .read_file = &read));
}
