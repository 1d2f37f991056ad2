/* The CNI plugins and containerd. */
#include "lib/message.h"
#include "lib/rpc-client.h"
#include "lib/text.h"
#include "network/configuration.h"
#include "proto/cri.pb-c.h"
#include "tools/doctor/doctor.h"

enum { ANSWER_TIMEOUT_MS = 10000 };

void examine_cni(struct examination *exam)
{
    static const char install[] =
        "Install the plugin (Debian's containernetworking-plugins has the usual ones), or name its directory in "
        "network.cni_plugin_directories";
    exam->subject = "CNI";
    struct err e;
    json_auto_t *plugins = configuration_load(exam->settings, &e);
    bool has_none = !plugins && e.code == ENODATA;
    json_auto_t *own = has_none ? configuration_of_own_bridge(exam->settings, &e) : NULL;
    if (plugins)
        found_ok(exam, "the network \"%.100s\", with its plugins",
                 configuration_text(json_array_get(plugins, 0), "name"));
    else if (own)
        found(exam, GRADE_WARNING, "For pods, install your cluster's CNI. zonectl run needs none",
              "there is no configuration in %s", exam->settings->network.cni_config_directory);
    else
        found(exam, GRADE_PROBLEM,
              e.code == ENOPKG   ? install
              : e.code == EACCES ? "Run this as root"
                                 : "Mend or remove that file",
              "%s", e.text);
}

static Runtime__V1__VersionResponse *ask_version(struct rpc_client *client, struct err *e)
{
    /* The whole service would have zonectl relocate every message of the CRI, at each of its starts. */
    static const ProtobufCMethodDescriptor version = {"Version", &runtime__v1__version_request__descriptor,
                                                      &runtime__v1__version_response__descriptor};
    static const unsigned by_name = 0;
    static const ProtobufCServiceDescriptor runtime = {.name = "runtime.v1.RuntimeService",
                                                       .n_methods = 1,
                                                       .methods = &version,
                                                       .method_indices_by_name = &by_name};
    Runtime__V1__VersionRequest request = RUNTIME__V1__VERSION_REQUEST__INIT;
    scoped_stream struct rpc_stream *stream = rpc_stream_open(client, &runtime, "Version", &request, false);
    rpc_stream_set_timeout(stream, ANSWER_TIMEOUT_MS);
    return rpc_stream_result(stream, e);
}

void examine_containerd(struct examination *exam)
{
    exam->subject = "containerd";
    const char *path = exam->settings->kubernetes.containerd;
    if (text_equal(path, NO_CONTAINERD)) {
        found_ok(exam, "not used, so every pod needs a zone");
        return;
    }
    struct err e;
    struct rpc_client *client = rpc_client_connect(path, &e);
    if (!client) {
        found(
            exam, GRADE_WARNING,
            access(path, W_OK) < 0 && errno == EACCES
                ? "Run this as root"
                : "Pods without a zone need it: start it, or set kubernetes.containerd to its socket or to none",
            "%s", e.text);
        return;
    }
    scoped_message Runtime__V1__VersionResponse *version = ask_version(client, &e);
    rpc_client_close(client);
    if (version)
        found_ok(exam, "%.40s %.40s serves the CRI", version->runtime_name, version->runtime_version);
    else
        found(exam, GRADE_PROBLEM, "Take \"cri\" out of disabled_plugins in its config.toml, and restart it",
              "it does not answer a call of the CRI: %s", e.text);
}
