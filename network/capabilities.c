#include "network/capabilities.h"

#include "lib/rule.h"
#include "lib/text-append.h"
#include "lib/text.h"

static json_t *port_mappings(const Hedge__V1__Network *network)
{
    json_t *list = network->n_ports ? json_array() : NULL;
    for (size_t i = 0; i < network->n_ports; i++) {
        const Hedge__V1__PortMapping *port = network->ports[i];
        json_array_append_new(list, json_pack("{sisissss}", "hostPort", port->node_port, "containerPort",
                                              port->zone_port, "protocol", port->protocol, "hostIP",
                                              port->node_address));
    }
    return list;
}

static json_t *text_list(char *const *texts, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_string(texts[i]));
    return list;
}

static json_t *dns_settings(const Hedge__V1__Dns *dns)
{
    return !dns ? NULL
                : json_pack("{sososo}", "servers", text_list(dns->servers, dns->n_servers), "searches",
                            text_list(dns->searches, dns->n_searches), "options",
                            text_list(dns->options, dns->n_options));
}

static json_t *annotations(const Hedge__V1__Network *network)
{
    json_t *map = json_object();
    for (size_t i = 0; i < network->n_annotations; i++)
        json_object_set_new(map, network->annotations[i]->name, json_string(network->annotations[i]->value));
    return map;
}

static int add_rate(json_t *offer, const json_t *annotated, const char *direction, struct err *e)
{
    scoped_free char *name = xasprintf("kubernetes.io/%s-bandwidth", direction);
    if (!json_object_get(annotated, name))
        return 0;
    uint64_t rate = 0;
    if (bandwidth_parse(configuration_text(annotated, name), &rate, e) < 0)
        return err_wrap(e, "the annotation %s", name);
    scoped_free char *rate_key = xasprintf("%sRate", direction), *burst_key = xasprintf("%sBurst", direction);
    json_auto_t *more =
        json_pack("{s{sIsI}}", "bandwidth", rate_key, (json_int_t)rate, burst_key, (json_int_t)UINT32_MAX);
    return json_object_update_recursive(offer, more);
}

int capabilities_apply(json_t *plugins, const Hedge__V1__Network *network, struct err *e)
{
    json_t *annotated = annotations(network);
    json_auto_t *offer =
        json_pack("{so*so*so}", "portMappings", port_mappings(network), "dns", dns_settings(network->dns),
                  "io.kubernetes.cri.pod-annotations", annotated);
    if (add_rate(offer, annotated, "ingress", e) < 0 || add_rate(offer, annotated, "egress", e) < 0)
        return -1;
    bool ports_taken = false;
    for (size_t i = 0; i < json_array_size(plugins); i++) {
        json_t *plugin = json_array_get(plugins, i), *value = NULL;
        json_auto_t *given = json_object();
        const char *name = NULL;
        json_object_foreach (offer, name, value)
            if (json_is_true(json_object_get(json_object_get(plugin, "capabilities"), name)))
                json_object_set(given, name, value);
        if (json_object_size(given) > 0)
            json_object_set(plugin, "runtimeConfig", given);
        ports_taken |= json_object_get(given, "portMappings") != NULL;
    }
    /* A cluster's CNI may learn of a pod's ports from the API server instead. */
    if (network->n_ports > 0 && !ports_taken && !network->needs_configuration)
        return err_set(e, EOPNOTSUPP,
                       "ports cannot be published: no plugin of the CNI network %.60s has the capability "
                       "portMappings",
                       configuration_text(json_array_get(plugins, 0), "name"));
    return 0;
}

char *capabilities_arguments(const Hedge__V1__Network *network)
{
    char *text = xstrdup("IgnoreUnknown=1");
    for (size_t i = 0; i < network->n_cni_args; i++)
        text_append(&text, ";%s=%s", network->cni_args[i]->name, network->cni_args[i]->value);
    return text;
}
