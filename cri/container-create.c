/* CreateContainer. A zone hears of a container only when it is started. */
#include "cri/calls.h"
#include "cri/events.h"
#include "cri/forward.h"
#include "cri/image/images.h"
#include "cri/inherit.h"
#include "cri/store.h"
#include "lib/file.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"
#include "lib/uuid.h"

static const char *image_of(const Runtime__V1__CreateContainerRequest *request)
{
    return request->config && request->config->image ? request->config->image->image : "";
}

static void on_image_elsewhere(void *owner, const struct provided_image *image, const struct err *failure)
{
    scoped_errand *errand = owner;
    Runtime__V1__CreateContainerRequest *request = errand->request;
    if (failure || rpc_is_cancelled(errand->call)) {
        rpc_finish(errand->call, failure);
        return;
    }
    message_set_text(&request->config->image->image, image->id);
    forward(errand->cri, errand->call, request);
}

/* Status offers it for the whole node, and an older containerd would pass over it in silence. */
static bool lacks_group_policy(const struct cri *cri, const Runtime__V1__CreateContainerRequest *request)
{
    const Runtime__V1__LinuxContainerConfig *linux = request->config ? request->config->linux : NULL;
    const Runtime__V1__RuntimeFeatures *theirs = cri->runc_status ? cri->runc_status->features : NULL;
    return linux && linux->security_context && linux->security_context->supplemental_groups_policy &&
           !(theirs && theirs->supplemental_groups_policy);
}

void container_create_elsewhere(struct rpc_call *call, const void *request, void *service)
{
    const char *gpu = plan_gpu_resource(((const Runtime__V1__CreateContainerRequest *)request)->config);
    if (lacks_group_policy(service, request))
        rpc_refuse(call, ENOTSUP, "supplementalGroupsPolicy: Strict needs a zone, or containerd 2");
    else if (gpu)
        rpc_refuse(call, ENOTSUP, "%s needs a zone; give the pod the runtimeClassName hedge", gpu);
    else if (*image_of(request))
        image_provide(service, image_of(request), STORE_CONTAINERD, on_image_elsewhere,
                      errand_new(service, call, "", request));
    else
        forward(service, call, request);
}

static int check_joining(const struct pod *pod, const Runtime__V1__ContainerMetadata *wanted, struct err *e)
{
    if (pod->record->stage != POD_STAGE(READY))
        return err_set(e, ESRCH, "pod %s has stopped", pod->record->id);
    if (pod->is_quarantined)
        return err_set(e, EBUSY, "pod %s is in quarantine", pod->record->id);
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &pod->containers, siblings) {
        const Runtime__V1__ContainerMetadata *other = container->record->config->metadata;
        if (text_equal(other->name, wanted->name) && other->attempt == wanted->attempt)
            return err_set(e, EEXIST, "attempt %u of container %.100s exists already, as %s", wanted->attempt,
                           wanted->name, container->record->id);
    }
    return 0;
}

static int name_process_target(const struct pod *pod, Hedge__V1__Confinement *confinement, struct err *e)
{
    if (confinement->processes != HEDGE__V1__CONFINEMENT__PROCESSES__TARGET)
        return 0;
    const struct container *target = container_find(pod->cri, confinement->process_target);
    if (!target || target->pod != pod)
        return err_set(e, EINVAL, "the target container %.100s is not in this pod",
                       confinement->process_target);
    confinement->process_target = target->record->name;
    return 0;
}

/* In memory only, since an environment may hold secrets. No zone outlives that. */
static int keep_request(const struct container *container, const Hedge__V1__RunRequest *run, struct err *e)
{
    scoped_free char *path = container_request_path(container);
    ProtobufCBinaryData packed = message_pack(run);
    scoped_free uint8_t *data = packed.data;
    return file_replace(path, data, packed.len, 0600, e);
}

static void list_mounts(struct pool *pool, const struct pod *pod, const Runtime__V1__ContainerConfig *config,
                        struct plan_site *site)
{
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &pod->containers, siblings)
        for (size_t i = 0; i < container->record->config->n_mounts; i++)
            pool_append(pool, site, mounts, container->record->config->mounts[i]);
    for (size_t i = 0; i < config->n_mounts; i++)
        pool_append(pool, site, mounts, config->mounts[i]);
}

static bool has_sub_path(const Runtime__V1__ContainerConfig *config)
{
    for (size_t i = 0; i < config->n_mounts; i++)
        if (strstr(config->mounts[i]->host_path, SUB_PATHS))
            return true;
    return false;
}

static struct container *add_container(struct pod *pod, const Runtime__V1__ContainerConfig *config,
                                       const struct provided_image *image, struct err *e)
{
    struct uuid uuid = uuid_random();
    struct uuid_text id = uuid_format(&uuid);
    struct plan_site site = pod_site(pod);
    scoped_pool pool = {0};
    scoped_mount_table node_mounts = {0};
    if (has_sub_path(config) && mount_table_read(&node_mounts, e) < 0)
        return NULL;
    site.node_mounts = node_mounts;
    share(&site, pod->record, gpus);
    site.has_gpu_share = pod->record->has_gpu_share;
    list_mounts(&pool, pod, config, &site);
    Hedge__V1__RunRequest *run = plan_container(&pool, &site, id.text, config, e);
    if (!run || check_joining(pod, config->metadata, e) < 0 ||
        name_process_target(pod, run->confinement, e) < 0)
        return NULL;
    run->image = (char *)image->id;
    if (inherit_container(pod, config->metadata, run, e) < 0)
        return NULL;

    Runtime__V1__ContainerConfig stored = *config;
    stored.n_command = stored.n_args = stored.n_envs = 0;
    Hedge__Cri__Container record = HEDGE__CRI__CONTAINER__INIT;
    record.id = id.text;
    record.name = run->name;
    record.config = &stored;
    record.image_id = (char *)image->id;
    record.image_tag = (char *)image->tag;
    record.image_digest = (char *)image->digest;
    record.created_at = (int64_t)realtime_ns();
    const char *log_directory = pod->record->config->log_directory;
    if (*log_directory && *config->log_path)
        record.log_path = pool_keep(&pool, xasprintf("%s/%s", log_directory, config->log_path));

    struct container *container = container_new(pod, message_copy(&record));
    if (store_save_container(container, e) == 0 && keep_request(container, run, e) == 0)
        return container;
    container_delete(container);
    return NULL;
}

static void on_image(void *owner, const struct provided_image *image, const struct err *failure)
{
    scoped_errand *errand = owner;
    const Runtime__V1__CreateContainerRequest *request = errand->request;
    struct pod *pod = pod_find(errand->cri, errand->id);
    if (failure || rpc_is_cancelled(errand->call)) {
        rpc_finish(errand->call, failure);
        return;
    }
    struct err e = {ENOENT, "the pod has been removed"};
    const struct container *container = pod ? add_container(pod, request->config, image, &e) : NULL;
    if (!container) {
        rpc_finish(errand->call, &e);
        return;
    }
    Runtime__V1__CreateContainerResponse response = RUNTIME__V1__CREATE_CONTAINER_RESPONSE__INIT;
    response.container_id = container->record->id;
    rpc_reply(errand->call, &response);
    events_emit(pod, container->record->id, EVENT(CREATED));
}

static void provide_next(struct errand *errand);

static void on_volume_image(void *owner, const struct provided_image *image, const struct err *failure)
{
    struct errand *errand = owner;
    const Runtime__V1__CreateContainerRequest *request = errand->request;
    if (!failure) {
        message_set_text(&request->config->mounts[errand->step - 1]->image->image, image->id);
        provide_next(errand);
        return;
    }
    rpc_finish(errand->call, failure);
    errand_free(&errand);
}

/* The images of its volumes, and then its own. */
static void provide_next(struct errand *errand)
{
    const Runtime__V1__CreateContainerRequest *request = errand->request;
    while (errand->step < request->config->n_mounts) {
        const Runtime__V1__Mount *mount = request->config->mounts[errand->step++];
        if (plan_is_image(mount)) {
            image_provide(errand->cri, mount->image->image, STORE_ZONED, on_volume_image, errand);
            return;
        }
    }
    image_provide(errand->cri, image_of(request), STORE_ZONED, on_image, errand);
}

void container_create(struct rpc_call *call, const void *request, struct pod *pod)
{
    if (*image_of(request))
        provide_next(errand_new(pod->cri, call, pod->record->id, request));
    else
        rpc_refuse(call, EINVAL, "a container needs an image");
}
