#include "orchestrator/gpus/plugin.h"

#include "lib/gpu.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/rpc-peer.h"
#include "lib/text-append.h"
#include "lib/text.h"
#include "lib/units.h"
#include "orchestrator/daemons.h"
#include "orchestrator/orchestrator.h"
#include "proto/kubelet-plugin.pb-c.h"

/* kubelet's --root-dir does not move it. */
#define PLUGINS "/var/lib/kubelet/device-plugins/"
#define ENDPOINT "hedge-gpu.sock"

enum { REGISTRATION_S = 10 };

static struct {
    struct rpc_peer *kubelet;
    struct rpc_call *watch;
    char *told;
    uint64_t next_registration;
} plugin;

static void end_watch(void *unused)
{
    (void)unused;
    if (plugin.watch)
        rpc_finish(pointer_take(plugin.watch), NULL);
    free(pointer_take(plugin.told));
}

/* A card that is in use or being wiped counts as healthy: kubelet would fail a pod that was on its way here.
 */
static void tell_changes(const struct settings *settings)
{
    struct pci_address addresses[GPUS_MAX];
    V1beta1__Device devices[GPUS_MAX], *listed[GPUS_MAX];
    scoped_free char *summary = xstrdup("");
    for (size_t i = 0; i < settings->gpu_count; i++) {
        struct err reason;
        addresses[i] = gpu_address(&settings->gpus[i]);
        v1beta1__device__init(listed[i] = &devices[i]);
        devices[i].id = addresses[i].text;
        devices[i].health =
            gpu_check_health(settings, &settings->gpus[i], &reason) < 0 ? "Unhealthy" : "Healthy";
        text_append(&summary, "%s %s ", devices[i].id, devices[i].health);
    }
    if (plugin.told && text_equal(plugin.told, summary))
        return;
    V1beta1__ListAndWatchResponse response = V1BETA1__LIST_AND_WATCH_RESPONSE__INIT;
    response.devices = listed, response.n_devices = settings->gpu_count;
    rpc_send(plugin.watch, &response);
    free(plugin.told);
    plugin.told = pointer_take(summary);
}

static void list_and_watch(struct rpc_call *call, const void *request, void *service)
{
    (void)request, (void)service;
    static const struct rpc_observer observer = {.cancelled = end_watch};
    end_watch(NULL);
    plugin.watch = call;
    rpc_observe(call, &observer, NULL);
    tell_changes(current_settings);
}

/* zone-cri does the rest. kubelet asks for one container at a time. */
static void allocate(struct rpc_call *call, const void *message, void *service)
{
    (void)service;
    const V1beta1__AllocateRequest *request = message;
    if (request->n_containers != 1) {
        rpc_refuse(call, ENOTSUP, "GPUs are allotted to one container at a time");
        return;
    }
    scoped_free char *addresses = xstrdup("");
    for (size_t i = 0; i < request->containers[0]->n_ids; i++)
        text_append(&addresses, "%s%s", i ? "," : "", request->containers[0]->ids[i]);
    V1beta1__Annotation annotation = V1BETA1__ANNOTATION__INIT, *annotations = &annotation;
    annotation.key = GPU_ANNOTATION, annotation.value = addresses;
    V1beta1__ContainerAllocateResponse container = V1BETA1__CONTAINER_ALLOCATE_RESPONSE__INIT,
                                       *containers = &container;
    container.annotations = &annotations, container.n_annotations = 1;
    V1beta1__AllocateResponse response = V1BETA1__ALLOCATE_RESPONSE__INIT;
    response.containers = &containers, response.n_containers = 1;
    rpc_reply(call, &response);
}

static void give_options(struct rpc_call *call, const void *request, void *service)
{
    (void)request, (void)service;
    rpc_reply_empty(call);
}

void plugin_serve(sd_event *loop, struct rpc_server *server)
{
    static const struct rpc_method methods[] = {{"GetDevicePluginOptions", give_options},
                                                {"ListAndWatch", list_and_watch},
                                                {"Allocate", allocate},
                                                {0}};
    rpc_server_add(server, &v1beta1__device_plugin__descriptor, methods, NULL);
    plugin.kubelet = rpc_peer_new(loop, "kubelet", PLUGINS "kubelet.sock");
}

static void on_registered(void *owner, void *answer, const struct err *failure)
{
    (void)owner, (void)answer;
    if (failure && failure->code != EHOSTDOWN)
        log_warning("offer " GPU_RESOURCE " to kubelet: %s", failure->text);
}

/* kubelet removes the sockets beside its own when it starts, so ours is only a link. */
static void introduce(const struct settings *settings)
{
    plugin.next_registration = monotonic_ns() + REGISTRATION_S * NS_PER_S;
    scoped_free char *socket = xasprintf("%s/" ORCHESTRATOR_SOCKET, settings->runtime_directory);
    unlink(PLUGINS ENDPOINT);
    if (symlink(socket, PLUGINS ENDPOINT) < 0) {
        log_warning("link " PLUGINS ENDPOINT ": %s", strerror(errno));
        return;
    }
    V1beta1__RegisterRequest request = V1BETA1__REGISTER_REQUEST__INIT;
    request.version = "v1beta1", request.endpoint = ENDPOINT, request.resource_name = GPU_RESOURCE;
    struct rpc_target target = {plugin.kubelet, &v1beta1__registration__descriptor, "Register",
                                REGISTRATION_S * 1000UL};
    rpc_ask(NULL, target, &request, on_registered, NULL);
}

void plugin_update(const struct settings *settings)
{
    if (plugin.watch)
        tell_changes(settings);
    else if (settings->gpu_count && monotonic_ns() >= plugin.next_registration &&
             access(PLUGINS "kubelet.sock", F_OK) == 0)
        introduce(settings);
}
