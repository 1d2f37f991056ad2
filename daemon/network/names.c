#include "daemon/network/names.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "daemon/network/network.h"
#include "lib/endpoint.h"
#include "lib/text-append.h"
#include "lib/text-file.h"
#include "lib/text.h"

#define RESOLVER_FILE_MAX (16 * KIB)

static bool is_loopback(const char *server)
{
    struct in_addr four;
    struct in6_addr six;
    return (inet_pton(AF_INET, server, &four) == 1 && ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET) ||
           (inet_pton(AF_INET6, server, &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six));
}

static bool read_server(const char *line, char server[INET6_ADDRSTRLEN])
{
    return sscanf(line, " nameserver %45[0-9a-fA-F:.]", server) == 1;
}

char *resolver_without_loopback(const char *text, size_t *servers)
{
    scoped_free char *lines = xstrdup(text);
    char *kept = xstrdup(""), *rest = NULL;
    *servers = 0;
    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char server[INET6_ADDRSTRLEN];
        bool is_server = read_server(line, server);
        if (strchr("#;", *line) || !text_is_utf8(line) || (is_server && is_loopback(server)))
            continue;
        *servers += is_server;
        text_append(&kept, "%s\n", line);
    }
    return kept;
}

/* systemd-resolved listens on loopback, and lists the servers behind it in a file of its own. */
static char *node_resolver(void)
{
    static const char *const paths[] = {"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"};
    char *kept = xstrdup("");
    size_t servers = 0;
    for (size_t i = 0; i < COUNT_OF(paths) && servers == 0; i++) {
        struct err ignored;
        scoped_free char *text = text_file_read(paths[i], RESOLVER_FILE_MAX, &ignored);
        if (text) {
            free(kept);
            kept = resolver_without_loopback(text, &servers);
        }
    }
    return kept;
}

static void append_list(char **text, const char *keyword, char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        text_append(text, "%s %s%s", i == 0 ? keyword : "", words[i], i + 1 == count ? "\n" : "");
}

char *network_resolver_text(const struct zone *zone)
{
    if (!zone->info->network)
        return xstrdup("");
    const Hedge__V1__Dns *dns = zone->info->network->dns;
    if (!dns || dns->n_servers + dns->n_searches + dns->n_options == 0)
        return node_resolver();
    char *text = xstrdup("");
    append_list(&text, "search", dns->searches, dns->n_searches);
    for (size_t i = 0; i < dns->n_servers; i++)
        text_append(&text, "nameserver %s\n", dns->servers[i]);
    append_list(&text, "options", dns->options, dns->n_options);
    return text;
}

char **network_list_resolvers(const struct zone *zone, size_t *count)
{
    scoped_free char *lines = network_resolver_text(zone);
    char **servers = NULL, *rest = NULL, server[INET6_ADDRSTRLEN];
    *count = 0;
    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (!read_server(line, server))
            continue;
        servers = xreallocarray(servers, *count + 1, sizeof *servers);
        servers[(*count)++] = xstrdup(server);
    }
    return servers;
}

static bool read_endpoint(const struct zone *zone, size_t index, struct endpoint *endpoint)
{
    const Hedge__V1__Dialling *dialling = zone->info->dialling;
    struct err ignored; /* it was checked */
    return dialling && index < dialling->n_endpoints &&
           endpoint_parse(dialling->endpoints[index], endpoint, &ignored) == 0;
}

size_t network_list_listening_ports(const struct zone *zone, uint32_t *ports)
{
    size_t count = 0;
    for (struct endpoint endpoint; read_endpoint(zone, count, &endpoint); count++)
        ports[count] = endpoint.port;
    return count;
}

char *network_hosts_text(const struct zone *zone)
{
    const Hedge__V1__Zone *info = zone->info;
    char *text = xstrdup("");
    for (size_t i = 0; i < info->n_addresses; i++)
        text_append(&text, "%s\t%s\n", info->addresses[i], *info->hostname ? info->hostname : info->name);
    struct endpoint endpoint;
    for (size_t i = 0; read_endpoint(zone, i, &endpoint); i++)
        text_append(&text, "%s\t%s\n", inet_ntoa(endpoint_address(i)), endpoint.name);
    return text;
}
