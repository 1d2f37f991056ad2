/* The statistics behind kubelet's summary API and its evictions. */
#include "cri/calls.h"
#include "cri/describe.h"
#include "cri/survey.h"

static void reply_with_containers(struct survey *survey)
{
    scoped_pool pool = {0};
    const Runtime__V1__ListContainerStatsRequest *request = survey->request;
    const Runtime__V1__ContainerStatsFilter *filter =
        request->filter ?: cri_new(&pool, container_stats_filter);
    const Runtime__V1__ListContainerStatsResponse *theirs = survey->theirs;
    Runtime__V1__ListContainerStatsResponse *response = cri_new(&pool, list_container_stats_response);
    for (size_t i = 0; theirs && i < theirs->n_stats; i++)
        pool_append(&pool, response, stats, theirs->stats[i]);
    const struct pod *pod = NULL;
    struct container *container = NULL;
    TAILQ_FOREACH (pod, &survey->cri->pods, siblings)
        TAILQ_FOREACH (container, &pod->containers, siblings)
            if (container->record->stage == CONTAINER_STAGE(RUNNING) &&
                filter_takes_id(filter->id, container->record->id) &&
                filter_takes_id(filter->pod_sandbox_id, pod->record->id) &&
                filter_takes_labels_of(filter, container->record->config))
                pool_append(&pool, response, stats, survey_container(&pool, survey, container));
    rpc_reply(survey->call, response);
}

void stats_list_containers(struct rpc_call *call, const void *request, void *service)
{
    survey_start(service, call, request, true, reply_with_containers);
}

static void reply_with_pods(struct survey *survey)
{
    scoped_pool pool = {0};
    const Runtime__V1__ListPodSandboxStatsRequest *request = survey->request;
    const Runtime__V1__PodSandboxStatsFilter *filter =
        request->filter ?: cri_new(&pool, pod_sandbox_stats_filter);
    const Runtime__V1__ListPodSandboxStatsResponse *theirs = survey->theirs;
    Runtime__V1__ListPodSandboxStatsResponse *response = cri_new(&pool, list_pod_sandbox_stats_response);
    for (size_t i = 0; theirs && i < theirs->n_stats; i++)
        pool_append(&pool, response, stats, theirs->stats[i]);
    struct pod *pod = NULL;
    TAILQ_FOREACH (pod, &survey->cri->pods, siblings) {
        if (!filter_takes_id(filter->id, pod->record->id) ||
            !filter_takes_labels_of(filter, pod->record->config))
            continue;
        Runtime__V1__PodSandboxStats *stats = survey_pod(&pool, survey, pod);
        if (stats)
            pool_append(&pool, response, stats, stats);
    }
    rpc_reply(survey->call, response);
}

void stats_list_pods(struct rpc_call *call, const void *request, void *service)
{
    survey_start(service, call, request, true, reply_with_pods);
}

static void reply_with_container(struct survey *survey)
{
    const Runtime__V1__ContainerStatsRequest *request = survey->request;
    struct container *container = container_find(survey->cri, request->container_id);
    if (!container) {
        rpc_refuse(survey->call, ENOENT, "the container has been removed");
        return;
    }
    scoped_pool pool = {0};
    Runtime__V1__ContainerStatsResponse *response = cri_new(&pool, container_stats_response);
    response->stats = survey_container(&pool, survey, container);
    rpc_reply(survey->call, response);
}

void stats_of_container(struct rpc_call *call, const void *request, struct container *container)
{
    survey_start(container->pod->cri, call, request, false, reply_with_container);
}

static void reply_with_pod(struct survey *survey)
{
    const Runtime__V1__PodSandboxStatsRequest *request = survey->request;
    struct pod *pod = pod_find(survey->cri, request->pod_sandbox_id);
    scoped_pool pool = {0};
    Runtime__V1__PodSandboxStatsResponse *response = cri_new(&pool, pod_sandbox_stats_response);
    response->stats = pod ? survey_pod(&pool, survey, pod) : NULL;
    if (response->stats)
        rpc_reply(survey->call, response);
    else
        rpc_refuse(survey->call, ESRCH, "%s",
                   survey->usage ? "the pod has stopped" : "zoned does not answer");
}

void stats_of_pod(struct rpc_call *call, const void *request, struct pod *pod)
{
    survey_start(pod->cri, call, request, false, reply_with_pod);
}
