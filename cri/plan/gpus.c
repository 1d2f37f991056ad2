/* A pod's GPUs. Its zone has to get them when it is built, but the CRI names them only with a container. */
#include "cri/plan/internal.h"
#include "lib/gpu-share.h"
#include "lib/gpu.h"
#include "lib/text.h"

static void add_allotted(struct pool *pool, const V1__Container *container, Hedge__V1__CreateRequest *zone)
{
    for (size_t i = 0; i < container->n_devices; i++) {
        const V1__Devices *devices = container->devices[i];
        for (size_t k = 0; text_equal(devices->resource_name, GPU_RESOURCE) && k < devices->n_ids; k++)
            if (!text_is_among(devices->ids[k], zone->devices, zone->n_devices))
                pool_append(pool, zone, devices, devices->ids[k]);
    }
}

/* A share's id is DRIVER/NUMBER. kubelet may give an init container's to a later container too. */
static int add_share(struct pool *pool, const V1__Container *container, const char **share,
                     Hedge__V1__CreateRequest *zone, struct err *e)
{
    for (size_t i = 0; i < container->n_devices; i++) {
        const V1__Devices *devices = container->devices[i];
        for (size_t k = 0; text_equal(devices->resource_name, GPU_SHARE_RESOURCE) && k < devices->n_ids;
             k++) {
            if (*share && !text_equal(*share, devices->ids[k]))
                return err_set(e, ENOTSUP, "a pod can have only one " GPU_SHARE_RESOURCE);
            *share = devices->ids[k];
            zone->gpu_share = pool_keep(pool, xstrndup(*share, strcspn(*share, "/")));
        }
    }
    return 0;
}

static const struct gpu_settings *find_gpu(const struct settings *settings, const char *address,
                                           struct err *e)
{
    const struct gpu_settings *gpu = gpu_find(settings, address);
    if (!gpu)
        err_record(e, ENODEV, "the GPU %.40s is not in hedge.yaml", address);
    return gpu;
}

int plan_zone_gpus(struct pool *pool, const struct settings *settings, const V1__PodList *allotted,
                   const Runtime__V1__PodSandboxMetadata *pod, Hedge__V1__CreateRequest *zone, struct err *e)
{
    const char *share = NULL;
    for (size_t i = 0; i < allotted->n_pods; i++) {
        const V1__Pod *other = allotted->pods[i];
        bool is_it = text_equal(other->name, pod->name) && text_equal(other->namespace_, pod->namespace_);
        for (size_t k = 0; is_it && k < other->n_containers; k++) {
            add_allotted(pool, other->containers[k], zone);
            if (add_share(pool, other->containers[k], &share, zone, e) < 0)
                return -1;
        }
    }
    if ((zone->n_devices || share) && *zone->migrate_from)
        return err_set(e, ENOTSUP, "a pod with a GPU cannot take over another's zone");
    bool has_chosen_kernel = *zone->kernel;
    for (size_t i = 0; i < zone->n_devices; i++) {
        const struct gpu_settings *gpu = find_gpu(settings, zone->devices[i], e);
        if (!gpu)
            return -1;
        if (!has_chosen_kernel && i && !text_equal(zone->kernel, gpu->kernel))
            return err_set(e, EINVAL, "its GPUs have different kernels; choose one with hedge/kernel");
        zone->kernel = has_chosen_kernel ? zone->kernel : gpu->kernel;
        zone->mode = *zone->mode ? zone->mode : "pv";
    }
    return 0;
}

static const char *find_annotation(const Runtime__V1__ContainerConfig *config, const char *key)
{
    for (size_t i = 0; config && i < config->n_annotations; i++)
        if (text_equal(config->annotations[i]->key, key))
            return config->annotations[i]->value;
    return NULL;
}

const char *plan_gpu_resource(const Runtime__V1__ContainerConfig *config)
{
    return find_annotation(config, GPU_ANNOTATION)         ? GPU_RESOURCE
           : find_annotation(config, GPU_SHARE_ANNOTATION) ? GPU_SHARE_RESOURCE
                                                           : NULL;
}

int plan_gpu_files(struct pool *pool, const struct plan_site *site,
                   const Runtime__V1__ContainerConfig *config, Hedge__V1__Confinement *confinement,
                   struct err *e)
{
    if (find_annotation(config, GPU_SHARE_ANNOTATION) && !site->has_gpu_share)
        return err_set(e, ENOTSUP,
                       "an init container can have " GPU_SHARE_RESOURCE
                       " only if another container asks for it too");
    const char *allotted = find_annotation(config, GPU_ANNOTATION);
    for (char *rest = allotted ? pool_keep(pool, xstrdup(allotted)) : NULL; rest;) {
        const char *address = strsep(&rest, ",");
        if (!text_is_among(address, site->gpus, site->n_gpus))
            return err_set(e, ENOTSUP,
                           "the pod's zone lacks the GPU %.40s; an init container can have only those that "
                           "another container asks for too",
                           address);
        const struct gpu_settings *gpu = find_gpu(site->settings, address, e);
        if (!gpu)
            return -1;
        static char *usual[] = {"/dev/dri/*", NULL};
        for (char **file = gpu->files && *gpu->files ? gpu->files : usual; *file; file++)
            if (!text_is_among(*file, confinement->device_files, confinement->n_device_files))
                pool_append(pool, confinement, device_files, *file);
    }
    return 0;
}
