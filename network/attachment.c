#include "network/attachment.h"

#include <string.h>

#include "lib/file.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/socket.h"
#include "network/capabilities.h"
#include "network/host-local.h"
#include "network/kept-address.h"
#include "network/namespace.h"
#include "network/nftables.h"
#include "network/plugin.h"
#include "network/survey.h"

#define RECORD_MAX (64 * MIB)
enum { RECORD_FORMAT = 1 };

static char *record_path(const struct settings *settings, const char *zone)
{
    return xasprintf("%s/" ZONE_NET_RECORDS "/%s", settings->state_directory, zone);
}

static char *loan_path(const struct settings *settings, const char *zone)
{
    return xasprintf("%s/" ZONE_NET_LOANS "/%s", settings->state_directory, zone);
}

static json_t *record_read(const char *path, struct err *e)
{
    scoped_free char *text = file_read(AT_FDCWD, path, RECORD_MAX, NULL, e);
    json_auto_t *record = text ? json_loads(text, 0, NULL) : NULL;
    if (json_integer_value(json_object_get(record, "format")) == RECORD_FORMAT)
        return pointer_take(record);
    if (text)
        err_record(e, EINVAL, "%s is damaged, or from a later release", path);
    return NULL;
}

static void leave_out_ipam(json_t *plugins)
{
    json_object_del(json_array_get(plugins, 0), "ipam");
}

struct progress {
    json_t *plugins, *result;
    size_t tried, succeeded;
};

static void progress_free(struct progress *progress)
{
    json_decref(progress->plugins);
    json_decref(progress->result);
}

static int record_write(const struct plugin_call *call, const struct progress *progress, struct err *e)
{
    json_auto_t *record = json_pack("{sisOsssIsIsO*}", "format", RECORD_FORMAT, "plugins", progress->plugins,
                                    "arguments", call->arguments, "tried", (json_int_t)progress->tried,
                                    "succeeded", (json_int_t)progress->succeeded, "result", progress->result);
    scoped_free char *path = record_path(call->settings, call->zone),
                     *text = json_dumps(record, JSON_COMPACT);
    return text ? file_replace(path, text, strlen(text), 0600, e)
                : err_set(e, EINVAL, "the CNI arguments are not UTF-8");
}

static json_t *choose_plugins(const struct settings *settings, const Hedge__V1__Network *network,
                              struct err *e)
{
    json_auto_t *plugins = configuration_load(settings, e);
    if (!plugins && e->code == ENODATA && !network->needs_configuration) {
        plugins = configuration_of_own_bridge(settings, e);
        if (!plugins || nftables_masquerade((const uint8_t[]){OWN_PREFIX}, OWN_BRIDGE, e) < 0)
            return NULL;
        /* portmap would have nothing to do. */
        if (network->n_ports == 0)
            json_array_remove(plugins, 1);
    }
    return plugins && capabilities_apply(plugins, network, e) == 0 ? pointer_take(plugins) : NULL;
}

static int run_plugins(const struct plugin_call *call, const Hedge__V1__KeptAddress *kept,
                       struct progress *progress, struct err *e)
{
    while (progress->succeeded < json_array_size(progress->plugins)) {
        json_t *result = NULL;
        if (socket_check_wanted(call->client, e) < 0 ||
            plugin_run(call, json_array_get(progress->plugins, progress->tried++), progress->result, &result,
                       e) < 0)
            return -1;
        json_decref(progress->result);
        progress->result = result;
        if (kept && progress->succeeded == 0)
            kept_address_add_to_result(kept, result);
        progress->succeeded++;
    }
    return 0;
}

Hedge__Net__Added *attachment_add(const struct settings *settings, const char *zone,
                                  const Hedge__V1__Network *network, const Hedge__V1__KeptAddress *kept,
                                  int client, struct err *e)
{
    /* The request to remove it may have overtaken this one. */
    if (socket_check_wanted(client, e) < 0 || attachment_remove(settings, zone, e) < 0)
        return NULL;
    scoped_free char *arguments = capabilities_arguments(network);
    struct namespace_path path = namespace_path(zone);
    struct plugin_call call = {settings, "ADD", zone, path.text, arguments, client};
    scoped(progress_free) struct progress progress = {.plugins = choose_plugins(settings, network, e)};
    struct progress intent = {.plugins = progress.plugins, .tried = json_array_size(progress.plugins)};
    if (!progress.plugins || (kept && kept_address_check(settings, progress.plugins, kept, e) < 0))
        return NULL;
    if (kept)
        leave_out_ipam(progress.plugins);
    if (record_write(&call, &intent, e) < 0)
        return NULL;

    scoped_message Hedge__Net__Added *added = NULL;
    if (namespace_make(zone, e) == 0 && run_plugins(&call, kept, &progress, e) == 0 &&
        (!kept || kept_address_raise_link(zone, e) == 0))
        added = kept ? kept_address_as_added(kept) : survey_namespace(zone, e);
    struct err later;
    if (record_write(&call, &progress, added ? e : &later) == 0 && added)
        return pointer_take(added);
    if (attachment_remove(settings, zone, &later) < 0)
        log_warning("zone %s: %s", zone, later.text);
    return NULL;
}

static int undo_plugins(const struct settings *settings, const char *zone, const json_t *record,
                        bool has_namespace, struct err *e)
{
    struct namespace_path path = namespace_path(zone);
    const char *arguments = configuration_text(record, "arguments");
    struct plugin_call call = {settings, "DEL", zone, has_namespace ? path.text : "", arguments, -1};
    json_int_t succeeded = json_integer_value(json_object_get(record, "succeeded"));
    int result = 0;
    for (json_int_t i = json_integer_value(json_object_get(record, "tried")) - 1; i >= 0; i--) {
        json_t *plugin = json_array_get(json_object_get(record, "plugins"), (size_t)i);
        bool takes_result = strverscmp(configuration_text(plugin, "cniVersion"), "0.4.0") >= 0;
        if (!has_namespace)
            host_local_drop_empty_leases(plugin);
        struct err failure;
        if (plugin_run(&call, plugin, takes_result ? json_object_get(record, "result") : NULL, NULL,
                       &failure) == 0)
            continue;
        /* What made its ADD fail, such as a bad setting, may well make each DEL fail for ever. */
        if (i >= succeeded)
            log_warning("zone %s: %s", zone, failure.text);
        else
            *e = failure, result = -1;
    }
    return result;
}

int attachment_remove(const struct settings *settings, const char *zone, struct err *e)
{
    scoped_free char *path = record_path(settings, zone);
    json_auto_t *record = record_read(path, e);
    if (!record)
        return e->code == ENOENT ? namespace_remove(zone, e) : -1;
    scoped_free char *loan = loan_path(settings, zone);
    if (access(loan, F_OK) == 0)
        leave_out_ipam(json_object_get(record, "plugins"));
    if (undo_plugins(settings, zone, record, namespace_exists(zone), e) < 0 || namespace_remove(zone, e) < 0)
        return -1;
    return unlink(path) < 0 ? err_sys(e, "remove %s", path) : 0;
}

int attachment_describe_address(const struct settings *settings, const Hedge__Net__Filter *filter,
                                Hedge__V1__KeptAddress **address, struct err *e)
{
    scoped_free char *path = record_path(settings, filter->zone);
    json_auto_t *record = record_read(path, e);
    if (record)
        *address = kept_address_describe(settings, json_object_get(record, "plugins"),
                                         json_object_get(record, "result"), filter);
    return record ? 0 : -1;
}

/* A loan is the record of the first plugin alone. */
int attachment_lend_address(const struct settings *settings, const char *zone, struct err *e)
{
    scoped_free char *path = record_path(settings, zone), *loan = loan_path(settings, zone),
                     *loans = loan_path(settings, "");
    json_auto_t *record = record_read(path, e);
    if (!record)
        return e->code == ENOENT ? 0 : -1;
    json_object_set_new(record, "tried", json_integer(1));
    scoped_free char *text = json_dumps(record, JSON_COMPACT);
    return dir_make(loans, 0700, e) < 0 ? -1 : file_replace(loan, text, strlen(text), 0600, e);
}

int attachment_release_address(const struct settings *settings, const char *zone, struct err *e)
{
    scoped_free char *path = loan_path(settings, zone);
    json_auto_t *record = record_read(path, e);
    if (!record || undo_plugins(settings, zone, record, false, e) < 0)
        return -1;
    return unlink(path) < 0 ? err_sys(e, "remove %s", path) : 0;
}
