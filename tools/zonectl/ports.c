#include "tools/zonectl/ports.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"
#include "lib/zone-limits.h"

struct range {
    uint64_t first, last;
};

static int parse_range(char *text, struct range *range, struct err *e)
{
    const char *first = strsep(&text, "-");
    if (number_parse(first, 1, UINT16_MAX, &range->first, e) < 0)
        return -1;
    return number_parse(text ?: first, range->first, UINT16_MAX, &range->last, e);
}

/* Cuts off and returns what follows the last `separator`, or returns NULL. */
static char *cut_last(char *text, char separator)
{
    char *found = strrchr(text, separator);
    if (found)
        *found++ = '\0';
    return found;
}

static int parse_address(char **address, struct err *e)
{
    size_t length = strlen(*address);
    if (**address == '[' && (*address)[length - 1] == ']') {
        (*address)[length - 1] = '\0';
        ++*address;
    }
    struct in6_addr parsed;
    if (**address && inet_pton(strchr(*address, ':') ? AF_INET6 : AF_INET, *address, &parsed) != 1)
        return err_set(e, EINVAL, "\"%s\" is not an IP address", *address);
    return 0;
}

int option_publish(const char *text, void *target, struct err *e)
{
    Hedge__V1__Network *network = target;
    Hedge__V1__PortMapping port = HEDGE__V1__PORT_MAPPING__INIT;
    scoped_free char *copy = xstrdup(text);
    char tcp[] = "tcp";
    port.protocol = cut_last(copy, '/') ?: tcp;
    for (char *letter = port.protocol; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    char *inside = cut_last(copy, ':'), *outside = cut_last(copy, ':');
    char any_address[] = "";
    port.node_address = outside ? copy : any_address;
    outside = outside ?: copy;
    if (!inside || !*outside)
        return err_set(e, EINVAL, "\"%s\" does not name both the node's port and the zone's, as 8080:80 does",
                       text);
    struct range node, zone;
    if (parse_address(&port.node_address, e) < 0 || parse_range(outside, &node, e) < 0 ||
        parse_range(inside, &zone, e) < 0)
        return -1;
    size_t count = node.last - node.first + 1;
    if (zone.last - zone.first + 1 != count)
        return err_set(e, EINVAL, "the two ranges of \"%s\" differ in length", text);
    if (network->n_ports + count > PORTS_MAX)
        return err_set(e, E2BIG, "at most %d ports can be published", PORTS_MAX);
    network->ports =
        xreallocarray(network->ports, network->n_ports + count, sizeof(Hedge__V1__PortMapping *));
    for (size_t i = 0; i < count; i++) {
        port.node_port = node.first + i;
        port.zone_port = zone.first + i;
        network->ports[network->n_ports++] = message_copy(&port);
    }
    return 0;
}

void ports_free(Hedge__V1__Network *network)
{
    while (network->n_ports > 0)
        message_free(network->ports[--network->n_ports]);
    free(pointer_take(network->ports));
}
