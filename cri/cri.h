/* What all of zone-cri shares. It has one thread that matters: the event loop's. */
#pragma once

#include <sqlite3.h>
#include <sys/queue.h>

#include "lib/rpc-peer.h"
#include "lib/rpc-server.h"
#include "lib/settings.h"
#include "proto/cri.pb-c.h"
#include "proto/zones.pb-c.h"

struct cri {
    sd_event *loop;
    const struct settings *settings;
    struct rpc_peer *zoned;
    struct rpc_peer *kubelet;    /* its pod resources API */
    struct rpc_peer *containerd; /* NULL on a node without one */
    struct cri_images *images;
    struct streams *streams;

    sqlite3 *db;
    TAILQ_HEAD(, pod) pods; /* those in zones, oldest first */
    LIST_HEAD(, waiter) waiters;
    LIST_HEAD(, subscriber) subscribers;

    /* tracker.c */
    struct rpc_request *zone_events, *zone_list;
    struct timer *tracker_retry;
    bool hears_zoned;

    /* lists.c: what containerd last said that it has */
    Runtime__V1__ListPodSandboxResponse *runc_pods;
    Runtime__V1__ListContainersResponse *runc_containers;
    uint64_t runc_starts_begun, runc_starts_ended, runc_empty_until;

    char *pods_cgroup; /* accounting.c: the one above all of kubelet's pods, or NULL */

    /* What containerd last said of itself, or NULL. */
    Runtime__V1__StatusResponse *runc_status;
    Runtime__V1__RuntimeConfigResponse *runc_config;
    Runtime__V1__ListMetricDescriptorsResponse *runc_metrics;
};

/* `service` is the struct cri. */
typedef void cri_handler(struct rpc_call *call, const void *request, void *service);

/* For rpc_ask and rpc_open. */
#define on_zones(cri, name) ((struct rpc_target){(cri)->zoned, &hedge__v1__zones__descriptor, name, 0})
#define on_containerd(cri, name) \
    ((struct rpc_target){(cri)->containerd, &runtime__v1__runtime_service__descriptor, name, 0})
