#include "cri/calls.h"
#include "cri/image/images.h"
#include "cri/store.h"
#include "cri/stream/streams.h"
#include "cri/tracker.h"
#include "lib/file.h"
#include "lib/service-reports.h"
#include "lib/service.h"
#include "lib/text.h"

static struct cri state;

/* Image calls do not carry the handler, but a pull comes after its pod's start. */
static bool is_in_zone(const struct cri *cri, const Runtime__V1__PodSandboxConfig *config)
{
    if (!config || !config->metadata)
        return false;
    const struct pod *pod = NULL;
    TAILQ_FOREACH (pod, &cri->pods, siblings)
        if (text_equal(pod->record->config->metadata->uid, config->metadata->uid))
            return true;
    return plan_wants_zone(cri->settings, "", config);
}

static void open_peers(struct cri *cri)
{
    const char *containerd = cri->settings->kubernetes.containerd;
    scoped_free char *zoned = xasprintf("%s/zoned.sock", cri->settings->runtime_directory);
    if (!text_equal(containerd, NO_CONTAINERD))
        cri->containerd = rpc_peer_new(cri->loop, "containerd", containerd);
    scoped_free char *kubelet =
        xasprintf("%s/pod-resources/kubelet.sock", cri->settings->kubernetes.kubelet_directory);
    cri->kubelet = rpc_peer_new(cri->loop, "kubelet", kubelet);
    cri->zoned = rpc_peer_new(cri->loop, "zoned", zoned);
}

static int start(sd_event *loop, const struct settings *settings, struct err *e)
{
    state = (struct cri){.loop = loop, .settings = settings, .pods = TAILQ_HEAD_INITIALIZER(state.pods)};
    scoped_free char *requests = xasprintf("%s/cri", settings->runtime_directory);
    scoped_free char *socket = xasprintf("%s/cri.sock", settings->runtime_directory);
    open_peers(&state);
    if (dir_make(settings->state_directory, 0700, e) < 0 ||
        dir_make(settings->runtime_directory, 0755, e) < 0 || dir_make(requests, 0700, e) < 0 ||
        service_lock(requests, e) < 0 || store_open(&state, e) < 0 ||
        !(state.streams = streams_open(loop, state.zoned, e)))
        return -1;
    struct rpc_server *server = rpc_server_new(loop);
    if (images_serve(&state, server, is_in_zone, e) < 0)
        return -1;
    runtime_serve(&state, server);
    service_serve_reports(server, NULL);
    tracker_start(&state);
    return rpc_server_listen(server, socket, e);
}

static int reload(const struct settings *settings, struct err *e)
{
    (void)e;
    state.settings = settings;
    return 0;
}

int main(int argc, char **argv)
{
    static const struct service zone_cri = {
        "zone-cri", "Serves the CRI to kubelet: runs pods in zones, and forwards the others to containerd.",
        start, reload};
    return service_main(&zone_cri, argc, argv);
}
