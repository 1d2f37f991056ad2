#include "cri/events.h"

#include "cri/describe.h"
#include "lib/log.h"
#include "lib/units.h"

#define SUBSCRIBER_BACKLOG_MAX (16 * MIB)

struct subscriber {
    LIST_ENTRY(subscriber) siblings;
    struct rpc_call *call;
    struct rpc_request *from_containerd;
};

static void subscriber_end(struct subscriber *subscriber, const struct err *failure)
{
    LIST_REMOVE(subscriber, siblings);
    rpc_cancel(&subscriber->from_containerd);
    rpc_finish(subscriber->call, failure);
    free(subscriber);
}

static void deliver(void *owner, const void *event)
{
    struct subscriber *subscriber = owner;
    if (rpc_backlog(subscriber->call) > SUBSCRIBER_BACKLOG_MAX)
        subscriber_end(subscriber, &(struct err){ENOSPC, "events came faster than this client read them"});
    else
        rpc_send(subscriber->call, event);
}

void events_emit(const struct pod *pod, const char *id, Runtime__V1__ContainerEventType type)
{
    if (LIST_EMPTY(&pod->cri->subscribers))
        return;
    scoped_pool pool = {0};
    Runtime__V1__ContainerEventResponse *event = cri_new(&pool, container_event_response);
    event->container_id = (char *)id;
    event->container_event_type = type;
    event->created_at = (int64_t)realtime_ns();
    event->pod_sandbox_status = describe_pod_status(&pool, pod);
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &pod->containers, siblings)
        pool_append(&pool, event, containers_statuses, describe_container_status(&pool, container));
    for (struct subscriber *subscriber = LIST_FIRST(&pod->cri->subscribers), *next; subscriber;
         subscriber = next) {
        next = LIST_NEXT(subscriber, siblings);
        deliver(subscriber, event);
    }
}

/* A client that has missed events has to know, so that it lists everything again. */
static void on_containerd_ended(void *owner, const struct err *failure)
{
    if (failure && failure->code == ENOSYS)
        log_warning("this containerd has no event stream, so a client of ours hears only of pods in zones");
    else
        subscriber_end(owner, failure);
}

static void on_cancelled(void *owner)
{
    subscriber_end(owner, NULL);
}

void events_subscribe(struct rpc_call *call, const void *request, void *service)
{
    static const struct rpc_observer observer = {.cancelled = on_cancelled};
    static const struct rpc_listener listener = {.received = deliver, .ended = on_containerd_ended};
    struct cri *cri = service;
    struct subscriber *subscriber = xcalloc(1, sizeof *subscriber);
    subscriber->call = call;
    LIST_INSERT_HEAD(&cri->subscribers, subscriber, siblings);
    rpc_observe(call, &observer, subscriber);
    if (cri->containerd)
        rpc_open(&subscriber->from_containerd, on_containerd(cri, "GetContainerEvents"), request, false,
                 &listener, subscriber);
}
