#include "orchestrator/gpus/plugin.h"

#include <stdio.h>

#include "lib/driver-settings.h"
#include "lib/driver.h"
#include "lib/gpu-share.h"
#include "lib/gpu.h"
#include "lib/log.h"
#include "lib/rpc-peer.h"
#include "lib/text-append.h"
#include "lib/text.h"
#include "lib/units.h"
#include "orchestrator/drivers/keepers.h"
#include "orchestrator/orchestrator.h"
#include "proto/kubelet-plugin.pb-c.h"

/* kubelet's --root-dir does not move it. */
#define PLUGINS "/var/lib/kubelet/device-plugins/"

enum { REGISTRATION_S = 10, ITEMS_MAX = MAX(GPUS_MAX, DRIVERS_MAX *GPU_SHARES_MAX), VARIABLES_MAX = 2 };

struct item {
    char id[32];
    bool is_healthy;
};

struct plugin {
    char *resource, *endpoint, *annotation;
    const char *variables[VARIABLES_MAX];
    size_t (*list)(const struct settings *settings, struct item *items);

    struct rpc_call *watch;
    char *told;
    uint64_t next_registration;
};

/* A card that is in use or being wiped counts as healthy: kubelet would fail a pod that was on its way here.
 */
static size_t list_cards(const struct settings *settings, struct item *items)
{
    for (size_t i = 0; i < settings->gpu_count; i++) {
        snprintf(items[i].id, sizeof items[i].id, "%s", gpu_address(&settings->gpus[i]).text);
        items[i].is_healthy = gpu_check_health(settings, &settings->gpus[i], &(struct err){0}) == 0;
    }
    return settings->gpu_count;
}

static size_t list_shares(const struct settings *settings, struct item *items)
{
    size_t count = 0;
    for (size_t i = 0; i < settings->driver_count; i++)
        for (unsigned share = 0; share < settings->drivers[i].shares; share++, count++) {
            snprintf(items[count].id, sizeof items[count].id, "%s/%u", settings->drivers[i].name, share);
            items[count].is_healthy = !keepers_is_failing(settings->drivers[i].name);
        }
    return count;
}

static struct plugin plugins[] = {
    {GPU_RESOURCE, "hedge-gpu.sock", GPU_ANNOTATION, .list = list_cards},
    {GPU_SHARE_RESOURCE,
     "hedge-gpu-share.sock",
     GPU_SHARE_ANNOTATION,
     {GPU_CLIENT_ENVIRONMENT},
     .list = list_shares},
};
static struct rpc_peer *kubelet;

static void end_watch(void *owner)
{
    struct plugin *plugin = owner;
    if (plugin->watch)
        rpc_finish(pointer_take(plugin->watch), NULL);
    free(pointer_take(plugin->told));
}

static void tell_changes(struct plugin *plugin, const struct settings *settings)
{
    struct item items[ITEMS_MAX];
    V1beta1__Device devices[ITEMS_MAX], *listed[ITEMS_MAX];
    V1beta1__ListAndWatchResponse response = V1BETA1__LIST_AND_WATCH_RESPONSE__INIT;
    response.devices = listed, response.n_devices = plugin->list(settings, items);
    scoped_free char *summary = xstrdup("");
    for (size_t i = 0; i < response.n_devices; i++) {
        v1beta1__device__init(listed[i] = &devices[i]);
        devices[i].id = items[i].id, devices[i].health = items[i].is_healthy ? "Healthy" : "Unhealthy";
        text_append(&summary, "%s %s ", devices[i].id, devices[i].health);
    }
    if (plugin->told && text_equal(plugin->told, summary))
        return;
    rpc_send(plugin->watch, &response);
    free(plugin->told);
    plugin->told = pointer_take(summary);
}

static void list_and_watch(struct rpc_call *call, const void *request, void *service)
{
    (void)request;
    static const struct rpc_observer observer = {.cancelled = end_watch};
    struct plugin *plugin = service;
    end_watch(plugin);
    plugin->watch = call;
    rpc_observe(call, &observer, plugin);
    tell_changes(plugin, current_settings);
}

/* zone-cri does the rest. kubelet asks for one container at a time. */
static void allocate(struct rpc_call *call, const void *message, void *service)
{
    const struct plugin *plugin = service;
    const V1beta1__AllocateRequest *request = message;
    if (request->n_containers != 1) {
        rpc_refuse(call, ENOTSUP, "GPUs are allotted to one container at a time");
        return;
    }
    scoped_free char *ids = xstrdup("");
    for (size_t i = 0; i < request->containers[0]->n_ids; i++)
        text_append(&ids, "%s%s", i ? "," : "", request->containers[0]->ids[i]);
    V1beta1__Pair annotation = V1BETA1__PAIR__INIT, *annotations = &annotation, pairs[VARIABLES_MAX],
                  *variables[VARIABLES_MAX];
    annotation.key = plugin->annotation, annotation.value = ids;
    V1beta1__ContainerAllocateResponse container = V1BETA1__CONTAINER_ALLOCATE_RESPONSE__INIT,
                                       *containers = &container;
    container.annotations = &annotations, container.n_annotations = 1;
    container.variables = variables;
    char texts[VARIABLES_MAX][64];
    for (size_t i = 0; i < VARIABLES_MAX && plugin->variables[i]; container.n_variables = ++i) {
        v1beta1__pair__init(variables[i] = &pairs[i]);
        snprintf(pairs[i].value = texts[i], sizeof texts[i], "%s", plugin->variables[i]);
        pairs[i].key = strsep(&pairs[i].value, "=");
    }
    V1beta1__AllocateResponse response = V1BETA1__ALLOCATE_RESPONSE__INIT;
    response.containers = &containers, response.n_containers = 1;
    rpc_reply(call, &response);
}

static void give_options(struct rpc_call *call, const void *request, void *service)
{
    (void)request, (void)service;
    rpc_reply_empty(call);
}

static char *socket_of(const struct plugin *plugin, const struct settings *settings)
{
    return xasprintf("%s/orchestrator/%s", settings->runtime_directory, plugin->endpoint);
}

/* kubelet's calls do not name the resource, so each has a socket. */
int plugins_serve(sd_event *loop, const struct settings *settings, struct err *e)
{
    static const struct rpc_method methods[] = {{"GetDevicePluginOptions", give_options},
                                                {"ListAndWatch", list_and_watch},
                                                {"Allocate", allocate},
                                                {0}};
    kubelet = rpc_peer_new(loop, "kubelet", PLUGINS "kubelet.sock");
    for (struct plugin *plugin = plugins; plugin < plugins + COUNT_OF(plugins); plugin++) {
        scoped_free char *socket = socket_of(plugin, settings);
        struct rpc_server *server = rpc_server_new(loop);
        rpc_server_add(server, &v1beta1__device_plugin__descriptor, methods, plugin);
        if (rpc_server_listen(server, socket, e) < 0)
            return -1;
    }
    return 0;
}

static void on_registered(void *owner, void *answer, const struct err *failure)
{
    (void)answer;
    const struct plugin *plugin = owner;
    if (failure && failure->code != EHOSTDOWN)
        log_warning("offer %s to kubelet: %s", plugin->resource, failure->text);
}

/* kubelet removes the sockets beside its own when it starts, so ours is only a link. */
static void introduce(struct plugin *plugin, const struct settings *settings)
{
    plugin->next_registration = monotonic_ns() + REGISTRATION_S * NS_PER_S;
    scoped_free char *socket = socket_of(plugin, settings), *link = xasprintf(PLUGINS "%s", plugin->endpoint);
    unlink(link);
    if (symlink(socket, link) < 0) {
        log_warning("link %s: %s", link, strerror(errno));
        return;
    }
    V1beta1__RegisterRequest request = V1BETA1__REGISTER_REQUEST__INIT;
    request.version = "v1beta1", request.endpoint = plugin->endpoint,
    request.resource_name = plugin->resource;
    struct rpc_target target = {kubelet, &v1beta1__registration__descriptor, "Register",
                                REGISTRATION_S * 1000UL};
    rpc_ask(NULL, target, &request, on_registered, plugin);
}

void plugins_update(const struct settings *settings)
{
    struct item items[ITEMS_MAX];
    for (struct plugin *plugin = plugins; plugin < plugins + COUNT_OF(plugins); plugin++)
        if (plugin->watch)
            tell_changes(plugin, settings);
        else if (monotonic_ns() >= plugin->next_registration && plugin->list(settings, items) &&
                 access(PLUGINS "kubelet.sock", F_OK) == 0)
            introduce(plugin, settings);
}
