#include "network/configuration.h"

#include <dirent.h>

#include "lib/text-file.h"
#include "lib/text.h"
#include "network/plugin.h"

#define CONFIGURATION_MAX MIB
enum { PLUGINS_MAX = 32 };

const char *configuration_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static int adopt_plugin(const struct settings *settings, json_t *network, json_t *plugin, struct err *e)
{
    const char *type = configuration_text(plugin, "type");
    if (!*type)
        return err_set(e, EINVAL, "a plugin has no \"type\"");
    scoped_free char *path = plugin_find(settings, type, e);
    if (!path)
        return -1;
    json_object_set(plugin, "name", json_object_get(network, "name"));
    json_object_set_new(plugin, "cniVersion", json_string(configuration_text(network, "cniVersion")));
    return 0;
}

static int parse(const struct settings *settings, const char *text, json_t **result, struct err *e)
{
    json_error_t error;
    json_auto_t *network = json_loads(text, 0, &error);
    if (!network)
        return err_set(e, EINVAL, "line %d: %s", error.line, error.text);
    if (!*configuration_text(network, "name"))
        return err_set(e, EINVAL, "the network has no \"name\"");
    json_auto_t *plugins =
        json_incref(json_object_get(network, "plugins")) ?: json_pack("[o]", json_copy(network));
    if (json_array_size(plugins) == 0 || json_array_size(plugins) > PLUGINS_MAX)
        return err_set(e, EINVAL, "\"plugins\" is not a list of 1 to %d plugins", PLUGINS_MAX);
    for (size_t i = 0; i < json_array_size(plugins); i++)
        if (adopt_plugin(settings, network, json_array_get(plugins, i), e) < 0)
            return -1;
    *result = pointer_take(plugins);
    return 0;
}

static int is_configuration(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.') ?: "";
    return entry->d_type != DT_DIR &&
           (text_equal(suffix, ".conflist") || text_equal(suffix, ".conf") || text_equal(suffix, ".json"));
}

static char *first_file(const char *directory, struct err *e)
{
    scoped_free struct dirent **entries = NULL;
    int count = scandir(directory, &entries, is_configuration, alphasort);
    if (count < 0 && errno != ENOENT)
        err_record_errno(e, errno, "read %s", directory);
    else if (count <= 0)
        err_record(e, ENODATA, "there is no CNI configuration in %s", directory);
    char *path = count > 0 ? xasprintf("%s/%s", directory, entries[0]->d_name) : NULL;
    while (count > 0)
        free(entries[--count]);
    return path;
}

json_t *configuration_load(const struct settings *settings, struct err *e)
{
    scoped_free char *path = first_file(settings->network.cni_config_directory, e);
    scoped_free char *text = path ? text_file_read(path, CONFIGURATION_MAX, e) : NULL;
    json_t *plugins = NULL;
    if (text && parse(settings, text, &plugins, e) < 0)
        err_prepend(e, "%s", path);
    return plugins;
}

json_t *configuration_of_own_bridge(const struct settings *settings, struct err *e)
{
    /* Without ipMasq, which runs iptables many times for each zone: one rule serves them all. */
    scoped_free char *text = xasprintf(
        "{\"cniVersion\": \"0.4.0\", \"name\": \"hedge\", \"plugins\": ["
        "{\"type\": \"bridge\", \"bridge\": \"" OWN_BRIDGE "\", \"isDefaultGateway\": true,"
        " \"hairpinMode\": true, \"ipam\": {\"type\": \"host-local\", \"subnet\": \"%d.%d.0.0/16\"}},"
        "{\"type\": \"portmap\", \"capabilities\": {\"portMappings\": true}}]}",
        OWN_PREFIX);
    json_t *plugins = NULL;
    parse(settings, text, &plugins, e);
    return plugins;
}
