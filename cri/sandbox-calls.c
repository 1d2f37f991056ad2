/* A pod's life. A start goes on if its client leaves: kubelet finds the pod in a later list. */
#include "cri/accounting.h"
#include "cri/calls.h"
#include "cri/describe.h"
#include "cri/events.h"
#include "cri/inherit.h"
#include "cri/store.h"
#include "cri/tracker.h"
#include "lib/driver-settings.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"
#include "lib/uuid.h"
#include "proto/images.pb-c.h"

enum { KERNEL_PULL_TIMEOUT_MS = 30 * 60 * 1000, KUBELET_TIMEOUT_MS = 30000 };

struct creation {
    struct rpc_call *call;
    struct pod *pod; /* nothing else deletes it meanwhile */
    Hedge__V1__CreateRequest *request;
    bool id_is_reserved;
};

static void creation_end(struct creation *creation, const struct err *failure)
{
    struct pod *pod = creation->pod;
    if (failure) {
        rpc_finish(creation->call, failure);
        /* zoned leaves nothing of a start that failed, but the failure may be ours. */
        if (*creation->request->migrate_from)
            tracker_retry(pod->cri);
        else
            tracker_discard_zone(pod->cri, pod->record->id);
        pod_delete(pod);
    } else {
        Runtime__V1__RunPodSandboxResponse response = RUNTIME__V1__RUN_POD_SANDBOX_RESPONSE__INIT;
        pod->is_being_created = false;
        response.pod_sandbox_id = pod->record->id;
        rpc_reply(creation->call, &response);
        events_emit(pod, pod->record->id, EVENT(CREATED));
        events_emit(pod, pod->record->id, EVENT(STARTED));
    }
    message_free(creation->request);
    free(creation);
}

static int adopt_zone(struct pod *pod, Hedge__V1__Zone *zone, struct err *e)
{
    Hedge__Cri__Pod *record = pod->record;
    if (!zone || pod->was_cut_short)
        return err_set(e, EIO, "the pod's zone stopped as soon as it had started");
    record->memory_bytes = zone->memory_bytes;
    record->cpu_millis = zone->cpu_millis;
    record->addresses = pointer_take(zone->addresses);
    record->n_addresses = zone->n_addresses;
    zone->n_addresses = 0;
    inherit_containers(pod, zone);
    return store_save_pod(pod, e);
}

static rpc_answered on_created;

static void on_kernel_pulled(void *owner, void *answer, const struct err *failure)
{
    (void)answer;
    struct creation *creation = owner;
    struct err e;
    if (failure) {
        err_record(&e, failure->code, "pull the kernel %.200s: %s", creation->request->kernel, failure->text);
        creation_end(creation, &e);
    } else {
        rpc_ask(NULL, on_zones(creation->pod->cri, "Create"), creation->request, on_created, creation);
    }
}

/* The warm zone has gone to another, or is ending. */
static void create_cold(struct creation *creation)
{
    struct pod *pod = creation->pod;
    struct uuid uuid = uuid_random();
    message_set_text(&pod->record->id, uuid_format(&uuid).text);
    pod->was_cut_short = creation->id_is_reserved = false;
    scoped_pool pool = {0};
    struct err e;
    const Runtime__V1__PodSandboxConfig *config = pod->record->config;
    const Hedge__V1__CreateRequest *zone =
        plan_zone(&pool, pod->cri->settings, accounting_pod_bounds(config), pod->record->id, config, &e);
    if (!zone) {
        creation_end(creation, &e);
        return;
    }
    message_free(creation->request);
    creation->request = message_copy(zone);
    rpc_ask(NULL, on_zones(pod->cri, "Create"), zone, on_created, creation);
}

static void on_created(void *owner, void *answer, const struct err *failure)
{
    struct creation *creation = owner;
    Hedge__V1__Created *created = answer;
    struct err e;
    if (failure && failure->code == EEXIST && creation->id_is_reserved) {
        create_cold(creation);
    } else if (failure) {
        creation_end(creation, failure);
    } else if (created->kind_case != HEDGE__V1__CREATED__KIND_MISSING_IMAGE) {
        creation_end(creation, adopt_zone(creation->pod, created->zone, &e) < 0 ? &e : NULL);
    } else if (creation->pod->needed_kernel) {
        creation_end(creation, &(struct err){ENOENT, "the kernel was removed as soon as it had been pulled"});
    } else {
        Hedge__V1__PullRequest pull = HEDGE__V1__PULL_REQUEST__INIT;
        pull.reference = created->missing_image;
        creation->pod->needed_kernel = true;
        message_set_text(&creation->request->kernel, pull.reference);
        struct rpc_target target = {creation->pod->cri->zoned, &hedge__v1__images__descriptor, "Pull",
                                    KERNEL_PULL_TIMEOUT_MS};
        rpc_ask(NULL, target, &pull, on_kernel_pulled, creation);
    }
}

/* So that a call that is repeated makes no second pod. */
static int check_unique(const struct cri *cri, const Runtime__V1__PodSandboxMetadata *wanted, struct err *e)
{
    const struct pod *pod = NULL;
    TAILQ_FOREACH (pod, &cri->pods, siblings) {
        const Runtime__V1__PodSandboxMetadata *other = pod->record->config->metadata;
        if (text_equal(other->uid, wanted->uid) && other->attempt == wanted->attempt &&
            text_equal(other->name, wanted->name) && text_equal(other->namespace_, wanted->namespace_))
            return err_set(e, EEXIST, "attempt %u of this pod %s, as %s", wanted->attempt,
                           !pod->is_being_created ? "exists already"
                           : pod->needed_kernel   ? "is still waiting for its kernel's pull or its start"
                                                  : "is still being started",
                           pod->record->id);
    }
    return 0;
}

static Hedge__V1__CreateRequest *plan_or_refuse(struct pool *pool, struct cri *cri, struct rpc_call *call,
                                                const Runtime__V1__RunPodSandboxRequest *request, char *id)
{
    struct err e;
    Hedge__V1__CreateRequest *zone =
        plan_zone(pool, cri->settings, accounting_pod_bounds(request->config), id, request->config, &e);
    if (zone && check_unique(cri, request->config->metadata, &e) == 0)
        return zone;
    rpc_finish(call, &e);
    return NULL;
}

static bool may_be_warm(const struct cri *cri, const Hedge__V1__CreateRequest *zone)
{
    return cri->settings->pool.most > 0 && !*zone->migrate_from && !zone->n_devices;
}

static void create(struct cri *cri, struct rpc_call *call, const Runtime__V1__RunPodSandboxRequest *request,
                   const Hedge__V1__CreateRequest *zone)
{
    Hedge__Cri__Pod record = HEDGE__CRI__POD__INIT;
    record.id = zone->id;
    record.config = request->config;
    record.gpus = zone->devices, record.n_gpus = zone->n_devices;
    record.has_gpu_share = *zone->gpu_share != '\0';
    record.handler = request->runtime_handler;
    record.created_at = (int64_t)realtime_ns();
    Hedge__Cri__Pod *kept = message_copy(&record);
    for (size_t i = 0; i < kept->config->n_annotations; i++)
        if (text_equal(kept->config->annotations[i]->key, PLAN_LAST_APPLIED))
            message_set_text(&kept->config->annotations[i]->value, "");
    struct creation *creation = xcalloc(1, sizeof *creation);
    *creation = (struct creation){.call = call,
                                  .pod = pod_new(cri, kept),
                                  .request = message_copy(zone),
                                  .id_is_reserved = may_be_warm(cri, zone)};
    creation->pod->is_being_created = true;
    /* It is stored once it is ready. Until then its zone has no pod on record, and goes if we do. */
    rpc_ask(NULL, on_zones(cri, "Create"), zone, on_created, creation);
}

/* The errand's id is the driver of the pod's share of a GPU. */
static void on_reserved(void *owner, void *answer, const struct err *failure)
{
    scoped_errand *errand = owner;
    const Hedge__V1__Reservation *reservation = answer;
    if (failure) {
        rpc_finish(errand->call, failure);
        return;
    }
    /* A zoned that has restarted has forgotten what it reserved. */
    struct uuid uuid = uuid_random();
    struct uuid_text fresh = uuid_format(&uuid);
    char *id = pod_find(errand->cri, reservation->id) ? fresh.text : reservation->id;
    scoped_pool pool = {0};
    Hedge__V1__CreateRequest *zone = plan_or_refuse(&pool, errand->cri, errand->call, errand->request, id);
    if (!zone)
        return;
    zone->gpu_share = errand->id;
    create(errand->cri, errand->call, errand->request, zone);
}

static void run(struct cri *cri, struct rpc_call *call, const Runtime__V1__RunPodSandboxRequest *request,
                const V1__PodList *allotted)
{
    struct uuid uuid = uuid_random();
    struct uuid_text id = uuid_format(&uuid);
    scoped_pool pool = {0};
    Hedge__V1__CreateRequest *zone = plan_or_refuse(&pool, cri, call, request, id.text);
    struct err e;
    if (!zone)
        return;
    if (allotted && plan_zone_gpus(&pool, cri->settings, allotted, request->config->metadata, zone, &e) < 0)
        rpc_finish(call, &e);
    else if (may_be_warm(cri, zone)) /* A pod has its zone's id, and a warm zone has one already. */
        rpc_ask(NULL, on_zones(cri, "Reserve"), zone, on_reserved,
                errand_new(cri, call, zone->gpu_share, request));
    else
        create(cri, call, request, zone);
}

static void on_allotted(void *owner, void *answer, const struct err *failure)
{
    scoped_errand *errand = owner;
    if (failure)
        rpc_refuse(errand->call, failure->code, "ask kubelet for the pod's GPUs: %s", failure->text);
    else
        run(errand->cri, errand->call, errand->request, answer);
}

void sandbox_run(struct rpc_call *call, const void *message, void *service)
{
    const Runtime__V1__RunPodSandboxRequest *request = message;
    struct cri *cri = service;
    if (!plan_wants_zone(cri->settings, request->runtime_handler, request->config)) {
        accounting_cap_runc_pods(cri, request->config);
        list_forward_run(call, request, cri);
    } else if (cri->settings->gpu_count || driver_count_shares(cri->settings)) {
        struct rpc_target target = {cri->kubelet, &v1__pod_resources_lister__descriptor, "List",
                                    KUBELET_TIMEOUT_MS};
        V1__ListRequest all = V1__LIST_REQUEST__INIT;
        rpc_ask(NULL, target, &all, on_allotted, errand_new(cri, call, "", request));
    } else {
        run(cri, call, request, NULL);
    }
}

static void on_stopped(void *owner, void *answer, const struct err *failure)
{
    (void)answer;
    scoped_errand *errand = owner;
    struct pod *pod = pod_find(errand->cri, errand->id);
    if (errand_fail_unless_gone(errand, failure))
        return;
    if (pod)
        pod_mark_stopped(pod);
    reply_when_stopped(errand->cri, errand->call, errand->id);
}

void sandbox_stop(struct rpc_call *call, const void *message, struct pod *pod)
{
    (void)message;
    Hedge__V1__StopRequest request = HEDGE__V1__STOP_REQUEST__INIT;
    request.target = pod->record->id;
    rpc_ask(NULL, on_zones(pod->cri, "Stop"), &request, on_stopped,
            errand_new(pod->cri, call, pod->record->id, NULL));
}

static void on_removed(void *owner, void *answer, const struct err *failure)
{
    (void)answer;
    scoped_errand *errand = owner;
    struct pod *pod = pod_find(errand->cri, errand->id);
    if (errand_fail_unless_gone(errand, failure))
        return;
    if (pod)
        pod_delete(pod);
    rpc_reply_empty(errand->call);
}

void sandbox_remove(struct rpc_call *call, const void *message, struct pod *pod)
{
    (void)message;
    Hedge__V1__RemoveRequest request = HEDGE__V1__REMOVE_REQUEST__INIT;
    request.target = pod->record->id;
    request.force = true;
    rpc_ask(NULL, on_zones(pod->cri, "Remove"), &request, on_removed,
            errand_new(pod->cri, call, pod->record->id, NULL));
}

void sandbox_status(struct rpc_call *call, const void *request, struct pod *pod)
{
    (void)request;
    scoped_pool pool = {0};
    Runtime__V1__PodSandboxStatusResponse *response = cri_new(&pool, pod_sandbox_status_response);
    response->status = describe_pod_status(&pool, pod);
    response->timestamp = (int64_t)realtime_ns();
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &pod->containers, siblings)
        pool_append(&pool, response, containers_statuses, describe_container_status(&pool, container));
    rpc_reply(call, response);
}
