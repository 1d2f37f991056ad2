#include "lib/settings.h"

#include <inttypes.h>

#include "lib/config.h"
#include "lib/driver-settings.h"
#include "lib/driver.h"
#include "lib/gpu-partitions.h"
#include "lib/gpu.h"
#include "lib/listen-address.h"
#include "lib/pci-address.h"
#include "lib/rule.h"
#include "lib/text.h"
#include "lib/units.h"
#include "lib/zone-mode.h"

#define SECOND_MS ((uint64_t)1000)
#define HOUR_MS (3600 * SECOND_MS)

static int check_path(const void *value, struct err *e)
{
    const char *path = value;
    return path[0] == '/' ? 0 : err_set(e, EINVAL, "\"%s\" is not an absolute path", path);
}

static int check_containerd(const void *value, struct err *e)
{
    return text_equal(value, NO_CONTAINERD) ? 0 : check_path(value, e);
}

static int check_listen(const void *value, struct err *e)
{
    return text_equal(value, NO_LISTENING) ? 0 : listen_address_parse(value, &(union listen_address){0}, e);
}

static int check_mode(const void *value, struct err *e)
{
    return zone_mode_parse(value, &(enum zone_mode){0}, e);
}

static int check_url(const void *value, struct err *e)
{
    const char *url = value, *rest = text_after(url, "https://") ?: text_after(url, "http://");
    if (!rest || !*rest || *rest == '/' || strpbrk(rest, " \t\n"))
        return err_set(e, EINVAL, "\"%s\" is not a URL such as https://mirror.example", url);
    return 0;
}

static int check_host(const void *value, struct err *e)
{
    const char *host = value;
    if (!*host || host[strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789.-_:[]")])
        return err_set(e, EINVAL, "\"%s\" is not a host such as registry.example or localhost:5000", host);
    return 0;
}

static int check_heartbeat(const void *value, struct err *e)
{
    const struct settings *settings = value;
    if (settings->heartbeat.deadline <= settings->heartbeat.interval)
        return err_set(e, EINVAL, "deadline (%" PRIu64 "ms) must be longer than interval (%" PRIu64 "ms)",
                       settings->heartbeat.deadline, settings->heartbeat.interval);
    return 0;
}

static int check_egress(const void *value, struct err *e)
{
    return rules_check(&(char *){(char *)value}, 1, false, e);
}

static int check_ingress(const void *value, struct err *e)
{
    return rules_check(&(char *){(char *)value}, 1, true, e);
}

static int check_access(const void *value, struct err *e)
{
    struct rule rule;
    if (rule_parse(value, &rule, e) < 0)
        return -1;
    return rule.denies || rule.host == HOST_NAME
               ? err_set(e, EINVAL, "\"%s\" does not allow addresses, which is all that can be done here",
                         (const char *)value)
               : 0;
}

static int check_address(const void *value, struct err *e)
{
    return address_parse(value, &(struct in6_addr){0})
               ? 0
               : err_set(e, EINVAL, "\"%s\" is not an IP address", (const char *)value);
}

static int check_bandwidth(const void *value, struct err *e)
{
    return bandwidth_parse(value, &(uint64_t){0}, e);
}

static int check_network(const void *value, struct err *e)
{
    const struct settings *settings = value;
    for (char **text = settings->network.egress; *text && !*settings->network.resolvers; text++) {
        struct rule rule;
        if (rule_parse(*text, &rule, e) == 0 && rule.host == HOST_NAME)
            return err_set(e, EINVAL,
                           "the rule \"%s\" needs resolvers, or a pod could choose who answers for it",
                           *text);
    }
    return 0;
}

static int check_peer_name(const void *value, struct err *e)
{
    const char *name = value;
    if (!*name || *name == '.' || strlen(name) > PEER_NAME_MAX ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789.-")])
        return err_set(e, EINVAL, "\"%.100s\" is not a node's name such as node-2 or node2.example", name);
    return 0;
}

static int check_peer_address(const void *value, struct err *e)
{
    const char *address = value, *colon = strrchr(address, ':');
    if (!colon || colon == address || number_parse(colon + 1, 1, UINT16_MAX, &(uint64_t){0}, e) < 0)
        return err_set(e, EINVAL, "\"%.100s\" is not an address such as 192.0.2.2:" MIGRATION_PORT, address);
    return 0;
}

static int check_migration(const void *value, struct err *e)
{
    const struct settings *settings = value;
    if (!settings->migration.peer_count)
        return text_equal(settings->migration.listen, NO_LISTENING)
                   ? 0
                   : err_set(e, EINVAL, "listen needs peers, the nodes that may connect");
    return settings->migration.certificate && settings->migration.key && settings->migration.ca_file
               ? 0
               : err_set(e, EINVAL, "peers need certificate, key and ca_file");
}

static int check_driver_name(const void *value, struct err *e)
{
    return driver_check_name(value, e);
}

static int check_gpus_have_no_driver(const struct settings *settings, struct err *e)
{
    struct pci_address device;
    for (size_t i = 0; i < settings->driver_count; i++)
        if (pci_address_parse(settings->drivers[i].device, &device, e) == 0 &&
            gpu_find(settings, device.text))
            return err_set(e, EINVAL, "%s is both a GPU and the driver %s's", device.text,
                           settings->drivers[i].name);
    return 0;
}

static int check_last_gpu(const void *value, struct err *e)
{
    return gpu_check_last(value, e) < 0 ? -1 : check_gpus_have_no_driver(value, e);
}

static int check_last_driver(const void *value, struct err *e)
{
    return driver_check_last(value, e) < 0 ? -1 : check_gpus_have_no_driver(value, e);
}

#define AT(member) .offset = offsetof(struct settings, member)
#define RANGE(from, to) .least = (from), .most = (to)

static const struct config_key zone_keys[] = {
    {"kernel", CONFIG_TEXT, AT(zones.kernel), .initial = BUILTIN_KERNEL},
    {"mode", CONFIG_TEXT, AT(zones.mode), .initial = "pv", .check = check_mode},
    {"memory", CONFIG_SIZE, AT(zones.memory), .initial = "256MiB", RANGE(48 * MIB, 512 * GIB)},
    {"cpus", CONFIG_NUMBER, AT(zones.cpus), .initial = "1", RANGE(1, 32)},
    {"disk_size", CONFIG_SIZE, AT(zones.disk_size), .initial = "10GiB", RANGE(64 * MIB, 1024 * GIB)},
    {"disk_rate", CONFIG_SIZE, AT(zones.disk_rate), RANGE(MIB, 1024 * GIB)},
    {"disk_operations", CONFIG_NUMBER, AT(zones.disk_operations), RANGE(50, 100000000)},
    {"log_size", CONFIG_SIZE, AT(zones.log_size), .initial = "64MiB", RANGE(MIB, 1024 * GIB)},
    {"log_rate", CONFIG_SIZE, AT(zones.log_rate), .initial = "32MiB", RANGE(256 * KIB, GIB)},
    {"start_timeout", CONFIG_DURATION, AT(zones.start_timeout), .initial = "120s", RANGE(SECOND_MS, HOUR_MS)},
    {"first_uid", CONFIG_NUMBER, AT(zones.first_uid), .initial = "1900000000", RANGE(65536, 2000000000)},
    {"kept_consoles", CONFIG_SIZE, AT(zones.kept_consoles), .initial = "64MiB", RANGE(0, GIB)},
    {"revoked_kernels", CONFIG_TEXT_LIST, AT(zones.revoked_kernels)},
    {0},
};

static const struct config_key health_keys[] = {
    {"interval", CONFIG_DURATION, AT(health.interval), .initial = "10s", RANGE(SECOND_MS, HOUR_MS)},
    {"deadline", CONFIG_DURATION, AT(health.deadline), .initial = "60s", RANGE(SECOND_MS, HOUR_MS)},
    {0},
};

static const struct config_key metrics_keys[] = {
    {"listen", CONFIG_TEXT, AT(metrics.listen), .initial = "127.0.0.1:9779", .check = check_listen},
    {0},
};

static const struct config_key api_keys[] = {
    {"group", CONFIG_TEXT, AT(api.group)},
    {0},
};

static const struct config_key resource_keys[] = {
    {"pluggable_cpus", CONFIG_NUMBER, AT(resources.pluggable_cpus), .initial = "8", RANGE(1, 32)},
    {"shared_cpus", CONFIG_NUMBER, AT(resources.shared_cpus), .initial = "2", RANGE(1, 1024)},
    {"shrink_deadline", CONFIG_DURATION, AT(resources.shrink_deadline), .initial = "30s",
     RANGE(SECOND_MS, HOUR_MS)},
    {0},
};

static const struct config_key pool_keys[] = {
    {"least", CONFIG_NUMBER, AT(pool.least), .initial = "4", RANGE(0, 256)},
    {"most", CONFIG_NUMBER, AT(pool.most), .initial = "16", RANGE(0, 256)},
    {0},
};

static const struct config_key heartbeat_keys[] = {
    {"interval", CONFIG_DURATION, AT(heartbeat.interval), .initial = "5s", RANGE(100, HOUR_MS)},
    {"deadline", CONFIG_DURATION, AT(heartbeat.deadline), .initial = "60s", RANGE(100, 24 * HOUR_MS)},
    {"alert_zones", CONFIG_NUMBER, AT(heartbeat.alert_zones), .initial = "3", RANGE(1, 32768)},
    {0},
};

static const struct config_key image_keys[] = {
    {"max_size", CONFIG_SIZE, AT(images.max_size), .initial = "32GiB", RANGE(MIB, 256 * GIB)},
    {"max_files", CONFIG_NUMBER, AT(images.max_files), .initial = "2000000", RANGE(1, 100000000)},
    {0},
};

static const struct config_key volume_keys[] = {
    {"allowed_paths", CONFIG_TEXT_LIST, AT(volumes.allowed_paths), .check = check_path},
    {"readable_paths", CONFIG_TEXT_LIST, AT(volumes.readable_paths), .check = check_path},
    {"only_paths", CONFIG_TEXT_LIST, AT(volumes.only_paths), .check = check_path},
    {"protected_paths", CONFIG_TEXT_LIST, AT(volumes.protected_paths), .check = check_path},
    {0},
};

static const struct config_key network_keys[] = {
    {"cni_config_directory", CONFIG_TEXT, AT(network.cni_config_directory), .initial = "/etc/cni/net.d",
     .check = check_path},
    {"cni_plugin_directories", CONFIG_TEXT_LIST, AT(network.cni_plugin_directories), .check = check_path},
    {"cni_timeout", CONFIG_DURATION, AT(network.cni_timeout), .initial = "60s", RANGE(SECOND_MS, HOUR_MS)},
    {"egress", CONFIG_TEXT_LIST, AT(network.egress), .check = check_egress},
    {"ingress", CONFIG_TEXT_LIST, AT(network.ingress), .check = check_ingress},
    {"node_access", CONFIG_TEXT_LIST, AT(network.node_access), .check = check_access},
    {"resolvers", CONFIG_TEXT_LIST, AT(network.resolvers), .check = check_address},
    {"egress_bandwidth", CONFIG_TEXT, AT(network.egress_bandwidth), .check = check_bandwidth},
    {"ingress_bandwidth", CONFIG_TEXT, AT(network.ingress_bandwidth), .check = check_bandwidth},
    {"packet_rate", CONFIG_NUMBER, AT(network.packet_rate), .initial = "0", RANGE(0, PACKET_RATE_MAX)},
    {"flows", CONFIG_NUMBER, AT(network.flows), .initial = "16384", RANGE(16, 1048576)},
    {0},
};

static const struct config_key quarantine_keys[] = {
    {"denials_per_minute", CONFIG_NUMBER, AT(quarantine.denials_per_minute), .initial = "0",
     RANGE(0, 1000000)},
    {"on_forgery", CONFIG_FLAG, AT(quarantine.on_forgery), .initial = "false"},
    {"on_protocol_violation", CONFIG_FLAG, AT(quarantine.on_protocol_violation), .initial = "false"},
    {"on_false_report", CONFIG_FLAG, AT(quarantine.on_false_report), .initial = "false"},
    {"pause", CONFIG_FLAG, AT(quarantine.pause), .initial = "false"},
    {0},
};

static const struct config_key kubernetes_keys[] = {
    {"containerd", CONFIG_TEXT, AT(kubernetes.containerd), .initial = "/run/containerd/containerd.sock",
     .check = check_containerd},
    {"kubelet_directory", CONFIG_TEXT, AT(kubernetes.kubelet_directory), .initial = "/var/lib/kubelet",
     .check = check_path},
    {"kubelet_cgroup", CONFIG_TEXT, AT(kubernetes.kubelet_cgroup), .initial = "/system.slice/kubelet.service",
     .check = check_path},
    {"force_namespaces", CONFIG_TEXT_LIST, AT(kubernetes.force_namespaces)},
    {"exempt_namespaces", CONFIG_TEXT_LIST, AT(kubernetes.exempt_namespaces)},
    {"kernels", CONFIG_TEXT_LIST, AT(kubernetes.kernels)},
    {"memory_overhead", CONFIG_SIZE, AT(kubernetes.memory_overhead), .initial = "64MiB",
     RANGE(48 * MIB, 16 * GIB)},
    {"root_reserve", CONFIG_SIZE, AT(kubernetes.root_reserve), .initial = "512MiB",
     RANGE(64 * MIB, 1024 * GIB)},
    {"pull_through_containerd", CONFIG_FLAG, AT(kubernetes.pull_through_containerd)},
    {0},
};

static const struct config_key registry_keys[] = {
    {"mirrors", CONFIG_TEXT_LIST, .offset = offsetof(struct registry_settings, mirrors), .check = check_url},
    {"ca_file", CONFIG_TEXT, .offset = offsetof(struct registry_settings, ca_file), .check = check_path},
    {"plain_http", CONFIG_FLAG, .offset = offsetof(struct registry_settings, plain_http)},
    {0},
};
_Static_assert(offsetof(struct registry_settings, host) == 0, "a map's struct starts with its name");

static const struct config_key peer_keys[] = {
    {"address", CONFIG_TEXT, .offset = offsetof(struct peer_settings, address), .check = check_peer_address},
    {0},
};

static const struct config_key migration_keys[] = {
    {"listen", CONFIG_TEXT, AT(migration.listen), .initial = NO_LISTENING, .check = check_listen},
    {"certificate", CONFIG_TEXT, AT(migration.certificate), .check = check_path},
    {"key", CONFIG_TEXT, AT(migration.key), .check = check_path},
    {"ca_file", CONFIG_TEXT, AT(migration.ca_file), .check = check_path},
    {"timeout", CONFIG_DURATION, AT(migration.timeout), .initial = "1h", RANGE(SECOND_MS, 24 * HOUR_MS)},
    {"shared_networks", CONFIG_TEXT_LIST, AT(migration.shared_networks)},
    {"peers", CONFIG_MAP, AT(migration.peers), .keys = peer_keys, .check = check_peer_name,
     .entry_size = sizeof(struct peer_settings),
     .count_offset = offsetof(struct settings, migration.peer_count)},
    {0},
};

static const struct config_key keys[] = {
    {"state_directory", CONFIG_TEXT, AT(state_directory), .initial = "/var/lib/hedge", .check = check_path},
    {"runtime_directory", CONFIG_TEXT, AT(runtime_directory), .initial = "/run/hedge", .check = check_path},
    {"zones", CONFIG_SECTION, .keys = zone_keys},
    {"resources", CONFIG_SECTION, .keys = resource_keys},
    {"pool", CONFIG_SECTION, .keys = pool_keys},
    {"heartbeat", CONFIG_SECTION, .keys = heartbeat_keys, .check = check_heartbeat},
    {"health", CONFIG_SECTION, .keys = health_keys},
    {"metrics", CONFIG_SECTION, .keys = metrics_keys},
    {"api", CONFIG_SECTION, .keys = api_keys},
    {"images", CONFIG_SECTION, .keys = image_keys},
    {"volumes", CONFIG_SECTION, .keys = volume_keys},
    {"network", CONFIG_SECTION, .keys = network_keys, .check = check_network},
    {"quarantine", CONFIG_SECTION, .keys = quarantine_keys},
    {"kubernetes", CONFIG_SECTION, .keys = kubernetes_keys},
    {"migration", CONFIG_SECTION, .keys = migration_keys, .check = check_migration},
    {"registries", CONFIG_MAP, AT(registries), .keys = registry_keys, .check = check_host,
     .entry_size = sizeof(struct registry_settings),
     .count_offset = offsetof(struct settings, registry_count)},
    {"drivers", CONFIG_MAP, AT(drivers), .keys = driver_keys, .check = check_driver_name,
     .check_entry = check_last_driver, .entry_size = sizeof(struct driver_settings),
     .count_offset = offsetof(struct settings, driver_count)},
    {"gpus", CONFIG_MAP, AT(gpus), .keys = gpu_keys, .check = gpu_check_address,
     .check_entry = check_last_gpu, .entry_size = sizeof(struct gpu_settings),
     .count_offset = offsetof(struct settings, gpu_count)},
    {0},
};

int settings_load(struct settings *settings, const char *path, bool required, struct err *e)
{
    *settings = (struct settings){0};
    if (config_load(keys, settings, path, required, e) < 0)
        return -1;
    gpu_split_into_partitions(settings, PCI_DEVICES);
    return 0;
}

void settings_free(struct settings *settings)
{
    config_free(keys, settings);
}

int settings_check_change(const struct settings *before, const struct settings *after, struct err *e)
{
    const struct {
        const char *key;
        bool is_same;
    } fixed[] = {
        {"state_directory", text_equal(before->state_directory, after->state_directory)},
        {"runtime_directory", text_equal(before->runtime_directory, after->runtime_directory)},
        {"zones.first_uid", before->zones.first_uid == after->zones.first_uid},
        {"kubernetes.containerd", text_equal(before->kubernetes.containerd, after->kubernetes.containerd)},
        {"kubernetes.kubelet_directory",
         text_equal(before->kubernetes.kubelet_directory, after->kubernetes.kubelet_directory)},
    };
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (!fixed[i].is_same)
            return err_set(e, EINVAL, "%s changes only with a restart of the daemons", fixed[i].key);
    return 0;
}
